import subprocess
import sys
from pathlib import Path

from tests.rig.studies import head, store, uid_of


def test_schemathesis_finds_no_server_error(make_service, deployment, tmp_path):
    service, images = make_service(**deployment).start(), head(True, size=128, thickness_mm=10)
    store(service.settings.dicom_port, images)
    service.settled()
    configuration = tmp_path / "schemathesis.toml"
    configuration.write_text(f'[parameters]\n"path.uid" = "{uid_of(images)}"\n')
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "--config-file", configuration),
        *(
            "run",
            f"{service.url}/openapi.json",
            "-H",
            f"Authorization: Bearer {service.admin_token}",
        ),
        *(
            "--checks",
            "not_a_server_error,response_schema_conformance",
            "--phases",
            "fuzzing",
        ),
        *("--max-examples", "12", "--seed", "1", "--no-color"),
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=service.environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert "request_failed" not in service.log
