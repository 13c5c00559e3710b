import csv
import io
import json
import re
import shutil
import socket
import subprocess
import sys

import pytest

from ichtriage.inference.bundle import shipped_bundles
from tests.rig import studies
from tests.rig.peers import WEBHOOK_SECRET, WebPeer
from tests.rig.programs import ROOT, clean_environment, free_port, wait_for
from tests.rig.service import bearer, run
from tests.rig.studies import head

SMALL = {"size": 128, "thickness_mm": 10}


def assert_one_line_error(done, cause):
    assert done.returncode == 1, done.stderr
    assert done.stdout == "", done.stderr
    (line,) = done.stderr.splitlines()
    assert cause in line


def test_score_prints_a_table_or_json(tmp_path):
    bleed = head(True, **SMALL)
    studies.save(bleed, tmp_path / "[red]a")
    studies.save(head(**SMALL)[:5], tmp_path / "b")
    (tmp_path / "notes.txt").write_text("not DICOM")
    table = run("score", tmp_path).stdout
    assert all(
        word in table for word in ("[red]a", "positive", "left", "not_assessed", "not a cleared")
    )
    rows = [json.loads(line) for line in run("score", tmp_path, "--json").stdout.splitlines()]
    assert [row["status"] for row in rows] == ["positive", "not_assessed"]
    assert rows[0]["study_instance_uid"] == studies.uid_of(bleed)
    lines = run("score", tmp_path / "[red]a", "--json", "--images").stdout.splitlines()
    assert max(map(json.loads, lines), key=lambda row: row["score"])["path"][-6:] in (
        "07.dcm",
        "08.dcm",
        "09.dcm",
    )


def test_a_slice_that_was_saved_in_the_brain_window_scores_as_the_original_does(tmp_path):
    slices = head(True)[10:17:6]
    windowed = studies.restored(slices, lambda hu: hu.clip(0, 80).astype("i2"), RescaleIntercept=0)
    lines = run("score", studies.save(slices + windowed, tmp_path), "--json", "--images").stdout
    assert [json.loads(line)["score"] > 0.8 for line in lines.splitlines()] == [False, True] * 2


def test_the_papers_models_can_decide_alone(tmp_path):
    row = json.loads(
        run("score", studies.save(head(True), tmp_path), "--json", decider="papers").stdout
    )
    assert row["decided_by"] == "papers"
    assert row["score"] == pytest.approx((row["models"]["cnn3d"] + row["models"]["kmc"]) / 2)


@pytest.mark.parametrize("command", ["score", "send", "demo"])
def test_bad_files_get_a_one_line_error(command, tmp_path):
    assert_one_line_error(run(command, tmp_path, check=False), "no DICOM images in")
    (tmp_path / "a.dcm").write_text("hello")
    assert_one_line_error(run(command, tmp_path / "a.dcm", check=False), "is not a DICOM image")
    assert_one_line_error(run(command, tmp_path / "b", check=False), "does not exist")


def test_what_keeps_serve_from_starting_gets_a_one_line_error(tmp_path):
    def serve(**settings):
        ports = {"dicom_port": free_port(), "http_port": free_port()}
        return run(
            "serve", check=False, data_dir=tmp_path / "data", log_level="error", **ports | settings
        )

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_line_error(serve(http_port=taken.getsockname()[1]), "already in use")
    unreachable = serve(database_url=f"postgresql://u:hunter2@127.0.0.1:{free_port()}/db")
    assert_one_line_error(unreachable, "cannot use the database")
    assert "hunter2" not in unreachable.stderr
    assert_one_line_error(serve(host="0.0.0.0"), "ICHTRIAGE_ALLOWED_NETWORKS")
    assert_one_line_error(serve(quiet_s="soon"), "ICHTRIAGE_QUIET_S")
    bundle = shutil.copytree(shipped_bundles()["default"], tmp_path / "bundle")
    (bundle / "locator.onnx").write_bytes(b"other")
    assert_one_line_error(serve(model=bundle), "does not match the SHA-256")


def test_the_first_start_says_how_to_get_a_token_and_a_second_serve_is_refused(make_service):
    service = make_service()
    run("token", "revoke", "admin", **service.given)
    service.start()
    wait_for(lambda: "ichtriage token create NAME" in service.log)
    made = run(
        "token", "create", "ann", "--role", "viewer", "--data-dir", service.settings.data_dir
    ).stdout
    assert service.http.get("/api/v1/worklist", headers=bearer(made.strip())).status_code == 200
    assert made.strip().encode() not in (service.settings.data_dir / "ichtriage.db").read_bytes()
    assert_one_line_error(run("serve", check=False, **service.given), "another `serve`")


def test_models_states_the_terms():
    bundles = {
        row["name"]: " ".join(row["terms"])
        for row in map(json.loads, run("models", "--json").stdout.splitlines())
    }
    assert "non-commercial" in bundles["default"]
    assert "CC BY" in bundles["open"] and "RSNA" not in bundles["open"]
    assert "non-commercial" in run("models").stdout


def test_doctor_names_what_fails_and_how_to_mend_it(tmp_path):
    with WebPeer() as hook:
        settings = {
            "data_dir": tmp_path,
            "webhook_urls": hook.url,
            "webhook_secret": WEBHOOK_SECRET,
        }
        assert run("doctor", **settings).stdout.count("ok ") == 5
        away = f"127.0.0.1:{free_port()}"
        done = run(
            "doctor",
            check=False,
            redis_url=f"redis://{away}",
            pacs_destinations=f"PACS@{away}",
            **settings,
        )
    assert done.returncode == 1
    assert re.findall(r"FAIL +(\w+)", done.stdout) == ["redis", "pacs"]
    assert hook.received == []


def test_label_reports_reads_a_spreadsheets_file_and_writes_no_formula(tmp_path):
    table = tmp_path / "reports.csv"
    text = 'Export\r\n\r\nID;Report\r\n=1+1;"No bleed; normal."\r\n'
    text += ';\r\nÅ2;"IMPRESSION:\nAcute SDH"\r\n3;Cannot exclude SAH\r\n'
    table.write_text(text, "utf-8-sig", newline="")
    rows = list(csv.DictReader(io.StringIO(run("label-reports", table).stdout)))
    assert [(row["ID"], row["ich"]) for row in rows] == [("'=1+1", "0"), ("Å2", "1"), ("3", "")]


def test_simulate_shows_each_group_with_and_without_triage():
    minutes = json.loads(run("simulate", "--json", "--days", 60).stdout)["minutes"]
    assert (
        minutes["found bleeds"]["with_triage"]["median"]
        < minutes["found bleeds"]["without_triage"]["median"]
    )
    assert "missed bleeds" in run("simulate", "--days", 60).stdout


def test_labelled_studies_export_to_what_evaluate_takes_and_a_patient_can_be_erased(
    site, database_settings, tmp_path
):
    settings = {"data_dir": site.settings.data_dir, **database_settings}
    for bleed in (True, False):
        images = head(bleed, ManufacturerModelName="X", PatientID=f"P-{bleed}", **SMALL)
        site.post(site.judge(images, "negative"), "report", ich=bleed)
    site.add()
    run("export-labelled", tmp_path / "out", **settings)
    assert (
        "2 studies, 1 with a bleed"
        in run("evaluate", tmp_path / "out", "--out", tmp_path / "report").stdout
    )
    assert "Erased 1 studies and 15 images" in run("erase", "P-True", "--yes", **settings).stderr


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_the_demo_works_when_installed_elsewhere_without_pytorch(source, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    wanted = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT],
            check=True,
            capture_output=True,
        )
        (wanted,) = tmp_path.glob("*.whl")
    environment = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        "--no-compile",
        wanted,
    ]
    subprocess.run(install, check=True, capture_output=True)
    assert not list(environment.glob("lib/*/site-packages/torch"))
    log, settings = (
        tmp_path / "log",
        clean_environment(dicom_port=free_port(), http_port=free_port()),
    )
    with log.open("w") as out:
        demo = subprocess.Popen(
            [environment / "bin/ichtriage", "demo"],
            cwd=tmp_path,
            env=settings,
            stdout=out,
            stderr=out,
        )
        try:
            wait_for(lambda: "#token=" in log.read_text() or demo.poll() is not None, 180)
        finally:
            demo.terminate()
            demo.wait()
    rows = re.findall(r"(\d) │ (STAT|routine) +│ (\w+)", log.read_text())
    assert rows[4:] == [
        ("1", "STAT", "positive"),
        *((place, "routine", "negative") for place in "2345"),
    ], log.read_text()
