"""`fetch`, against a real Orthanc, and against a scripted PACS for the faults."""

import ssl
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pydicom import uid

from ichtriage.cli import fetching, main
from ichtriage.fetch import web_archive
from tests.acceptance.test_listener import certificate as certificate_for
from tests.rig import studies
from tests.rig.archives import FIND, MOVE, Archive, ScriptedPacs, fetched, rows_of, tls_proxy
from tests.rig.programs import ICHTRIAGE, clean_environment, free_port, wait_for
from tests.rig.service import run

pytestmark = pytest.mark.xdist_group("fetch")
BLEED, NORMAL = "Acute left subdural haematoma.", "No acute intracranial haemorrhage."
CORONAL = [1, 0, 0, 0, 0, -1]


def tiny(accession, **tags):
    return studies.head(size=32, thickness_mm=40, AccessionNumber=accession, **tags)


def whole(accession, **tags):
    timed = {"AcquisitionTime": "101512", "AcquisitionNumber": 2, "ConvolutionKernel": "H31s"}
    return studies.head(size=128, thickness_mm=10, AccessionNumber=accession, **timed | tags)


def with_extras(plain):
    """The other series that a scanner makes of one head."""
    return [
        *plain,
        *studies.as_new_series(
            plain[:1], SeriesDescription="Topo", ImageType=["", "", "LOCALIZER"]
        ),
        *studies.as_new_series(plain, SeriesDescription="Cor", ImageOrientationPatient=CORONAL),
        *studies.as_new_series(plain, SeriesDescription="Bone", ConvolutionKernel="H70h"),
        *studies.as_new_series(plain, SeriesDescription="Thick", SliceThickness=20),
        *studies.as_new_series(
            plain[:1], SeriesDescription="Dose", SOPClassUID=uid.SecondaryCaptureImageStorage
        ),
    ]


@pytest.fixture(scope="module")
def stock():
    named = tiny("00012345", PatientName="Müller^Jörg", SpecificCharacterSet="ISO_IR 100")
    for image in named:
        image.update({"PatientBirthDate": "19400601", "StudyDate": "20200531", "PatientSex": "M"})
        image.private_block(0x0009, "ACME", create=True).add_new(1, "LO", "Müller")
    return {
        "named": named,
        "compressed": studies.compressed(tiny("A2"), uid.RLELossless),
        "extras": with_extras(whole("EXTRAS")),
        "partial": with_extras(whole("PARTIAL")[9:]),
        "shared": [*tiny("SHARED", PatientID="ANN"), *tiny("SHARED", PatientID="BOB")],
        "padded": [*tiny("777", PatientID="CAT"), *tiny("000777", PatientID="DAN")],
        "split": [
            *tiny("SPLIT", PatientID="EVE", StudyDescription="CT HEAD"),
            *tiny("SPLIT", PatientID="EVE", StudyDescription="CT C-SPINE"),
        ],
        "mr": tiny("MR1", Modality="MR", SOPClassUID=uid.MRImageStorage),
        "dated": [
            *tiny("D1", StudyDate="20190301", StudyDescription="CT Head w/o"),
            *tiny("D2", StudyDate="20190303", StudyDescription="CT HEAD"),
            *tiny("D3", StudyDate="20190303", StudyDescription="CT CHEST"),
            *tiny("D4", StudyDate="20190304", StudyDescription="CT HEAD"),
        ],
    }


@pytest.fixture(scope="module")
def orthanc(stock):
    with Archive() as archive:
        for images in stock.values():
            archive.add(images)
        yield archive


@pytest.fixture(params=["C-GET", "C-MOVE", "DICOMweb"])
def source(request, orthanc):
    return {
        "C-GET": [orthanc.address],
        "C-MOVE": [orthanc.address, "--move-port", orthanc.move_port],
        "DICOMweb": [orthanc.url],
    }[request.param]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def fetch(tmp_path, out):
    def fetch(text, *source, **options):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return run("fetch", tmp_path / "table.csv", "--out", out, "--from", *source, **options)

    return fetch


def reasons(out):
    return {row["study"]: row["reason"] for row in rows_of(out / "not-fetched.csv")}


def descriptions(images):
    return {image.SeriesDescription for image in images}


def test_a_table_of_reports_becomes_a_labelled_folder(fetch, source, out, stock):
    rows = [f"12345,{BLEED}", f"A2,{NORMAL}", "EXTRAS,Cannot exclude a haemorrhage.", "PARTIAL,"]
    rows += ["SPLIT,", "GONE,", "SHARED,", "777,", "MR1,", "A*,", "1.23457E+11,"]
    fetch("\n".join(["Accession #,Report Text", *rows]), *source)

    labels = {row["accession_number"]: row["ich"] for row in rows_of(out / "labels.csv")}
    assert labels == {"00012345": "1", "A2": "0", "EXTRAS": "", "PARTIAL": "", "SPLIT": ""}
    assert reasons(out) == {
        "GONE": "the PACS has no such study",
        "SHARED": "it matches more than one patient; add a column of patient IDs",
        "777": "it matches more than one patient; add a column of patient IDs",
        "MR1": "the study is not CT",
        "A*": "it holds a character that a PACS would take for a wildcard or a list",
        "1.23457E+11": "a spreadsheet has rounded the number; export that column as text",
    }
    found = fetched(out)
    assert found["SPLIT"][0].StudyDescription == "CT HEAD"
    assert descriptions(found["EXTRAS"]) == {"Axial"}
    assert descriptions(found["PARTIAL"]) == {"Axial", "Bone", "Thick"}
    sent = {image.SOPInstanceUID: image.pixel_array for image in stock["compressed"]}
    assert len(found["A2"]) == len(sent)
    for image in found["A2"]:
        assert image.file_meta.TransferSyntaxUID == uid.RLELossless
        np.testing.assert_array_equal(image.pixel_array, sent[image.SOPInstanceUID])
    written = b"".join(path.read_bytes() for path in out.rglob("*.*"))
    assert b"ller" not in written and b"19400601" not in written and b"subdural h" not in written
    assert found["00012345"][0].PatientAge == "079Y"
    assert found["00012345"][0].PatientSex == "M"


def test_patient_ids_settle_a_shared_accession_and_refuse_a_wrong_one(fetch, orthanc, out):
    table = "Nr;Who;Verdict\nSHARED;BOB;yes\n777;DAN;no\nA2;ANN;no\n"
    names = "--accession-column", "Nr", "--patient-column", "Who", "--label-column", "Verdict"
    fetch(table, orthanc.address, *names)
    patients = {accession: images[0].PatientID for accession, images in fetched(out).items()}
    assert patients == {"SHARED": "BOB", "000777": "DAN"}
    assert "another patient ID" in reasons(out)["A2"]


def test_identity_and_every_series_are_kept_when_asked(fetch, orthanc, out):
    fetch("accession\n00012345\nEXTRAS", orthanc.address, "--keep-identity", "--all-series")
    found = fetched(out)
    assert found["00012345"][0].PatientName == "Müller^Jörg"
    assert descriptions(found["EXTRAS"]) == {"Axial", "Topo", "Cor", "Bone", "Thick"}


@pytest.mark.parametrize("address", ["address", "url"])
def test_dates_and_a_description_stand_in_for_the_table(orthanc, out, address):
    wanted = "--dates", "2019-03-01..2019-03-03", "--description", "head"
    run("fetch", "--from", getattr(orthanc, address), "--out", out, *wanted)
    assert set(fetched(out)) == {"D1", "D2"}


def test_a_pacs_with_no_c_get_is_asked_to_move(fetch, out, monkeypatch):
    with ScriptedPacs(tiny("A1"), models=(FIND, MOVE)) as pacs:
        monkeypatch.setattr(fetching, "MOVE_PORT", pacs.move_port)
        (table := out.with_name("table.csv")).write_text("accession\nA1")
        arguments = ["fetch", str(table), "--from", pacs.address, "--out", str(out)]
        main.app(arguments, standalone_mode=False)
    assert len(fetched(out)["A1"]) == len(pacs.images)


def test_a_lost_connection_is_retried_and_a_short_or_mixed_study_is_listed(fetch, out):
    def sends(event, members):
        accession = members[0].AccessionNumber
        if accession == "DROPS" and pacs.retrievals[accession] == 1:
            event.assoc.abort()
        if accession == "MIXED":
            return [*members[1:], *studies.tagged(members[:1], PatientID="ANOTHER")]
        return members[1:] if accession == "SHORT" else members

    with ScriptedPacs([*tiny("DROPS"), *tiny("SHORT"), *tiny("MIXED"), *tiny("FINE")]) as pacs:
        pacs.sends = sends
        fetch("accession\nDROPS\nSHORT\nMIXED\nFINE", pacs.address, "--retries", 1)
    assert pacs.retrievals == {"DROPS": 2, "SHORT": 2, "MIXED": 1, "FINE": 1}
    assert reasons(out) == {
        "SHORT": "the PACS sent 3 of 4 images",
        "MIXED": "its images belong to more than one patient",
    }
    assert set(fetched(out)) == {"DROPS", "FINE"}
    assert len([path for path in out.iterdir() if path.is_dir()]) == 2


def test_a_killed_run_resumes_and_keeps_labels_that_were_typed_in(fetch, tmp_path, out):
    def sends(_event, members):
        if members[0].AccessionNumber == "A2":
            pacs.hold.wait()
        return members

    with ScriptedPacs([*tiny("A1"), *tiny("A2"), *tiny("A3")]) as pacs:
        pacs.sends = sends
        (table := tmp_path / "table.csv").write_text("accession\nA1\nA2")
        command = [*ICHTRIAGE, "fetch", table, "--from", pacs.address, "--out", out]
        with subprocess.Popen(command, env=clean_environment()) as first:
            try:
                wait_for(lambda: pacs.retrievals["A2"])
                second = fetch(table.read_text(), pacs.address, check=False)
            finally:
                first.kill()
        assert "another fetch is writing" in second.stderr
        pacs.hold.set()
        fetch(table.read_text(), pacs.address)
        labels = out / "labels.csv"
        labels.write_text(labels.read_text().replace(",,,,,,,", ",1,,,,,,", 1))
        fetch("accession,ich\nA1,\nA3,0\nA3,1", pacs.address)
    assert pacs.retrievals == {"A1": 1, "A2": 2, "A3": 1}
    found = {row["accession_number"]: (row["ich"], row["labelled_by"]) for row in rows_of(labels)}
    assert found == {"A1": ("1", "table"), "A2": ("", ""), "A3": ("", "rows that disagree")}


def test_outside_its_hours_it_leaves_the_pacs_alone(tmp_path, out):
    start = datetime.now(UTC) + timedelta(hours=3)
    hours = f"{start:%H}:00-{start + timedelta(hours=1):%H}:00"
    (table := tmp_path / "table.csv").write_text("accession\nA1")
    with ScriptedPacs(tiny("A1")) as pacs:
        command = [*ICHTRIAGE, "fetch", table, "--from", pacs.address, "--out", out]
        with subprocess.Popen(
            [*command, "--hours", hours],
            env=clean_environment(timezone="UTC"),
            stderr=subprocess.PIPE,
            text=True,
        ) as waiting:
            said = waiting.stderr.readline()
            waiting.kill()
    assert said == f"Waiting until {start:%H}:00.\n"
    assert not pacs.retrievals


def test_a_pacs_that_cannot_serve_us_stops_the_run_with_the_cause(fetch, orthanc, out):
    for source, cause in [
        ([f"PACS@127.0.0.1:{free_port()}"], "does not answer"),
        ([orthanc.address, "--move-port", free_port(), "--move-title", "STRANGER"], "STRANGER"),
        ([f"{orthanc.url}/wrong"], "404"),
    ]:
        done = fetch("accession\nA2", *source, "--retries", 0, check=False)
        assert done.returncode == 1 and cause in done.stderr, done.stderr
        assert list(reasons(out)) == ["A2"]


def test_dicomweb_over_https_with_a_password(tmp_path, out):
    certificate, key = certificate_for(tmp_path, "pacs")
    options = {"AuthenticationEnabled": True, "RegisteredUsers": {"us": "p@ss"}}
    with (
        Archive(**options) as pacs,
        tls_proxy(pacs.port, certificate, key) as port,
    ):
        for number in range(2):
            studies.store(
                pacs.dicom_port, tiny(f"A{number}", StudyDate="20190301"), called="ORTHANC"
            )

        def fetch(user, **settings):
            url = f"https://{user}@127.0.0.1:{port}/dicom-web"
            wanted = "--dates", "2019-03-01", "--retries", 0
            return run("fetch", "--from", url, "--out", out, *wanted, check=False, **settings)

        assert "is not trusted" in fetch("us:p%40ss").stderr
        refused = fetch("us:wrong", outbound_tls_ca=certificate).stderr
        assert "refuses us (401)" in refused and "wrong" not in refused
        assert fetch("us:p%40ss", outbound_tls_ca=certificate).returncode == 0
    assert set(fetched(out)) == {"A0", "A1"}


def test_dicomweb_is_read_page_by_page(orthanc, stock, monkeypatch):
    monkeypatch.setattr(web_archive, "PAGE", 3)
    archive = web_archive.WebArchive(orthanc.url, token=None, tls=ssl.create_default_context())
    with closing(archive):
        found = archive.find("STUDY", StudyInstanceUID="")
    stored = {image.StudyInstanceUID for images in stock.values() for image in images}
    assert sorted(answer.StudyInstanceUID for answer in found) == sorted(stored)


def test_a_day_whose_list_the_pacs_cuts_short_is_named(out):
    with Archive(LimitFindResults=2) as pacs:
        for number, day in enumerate(["20190301"] * 4 + ["20190302"]):
            pacs.add(tiny(f"A{number}", StudyDate=day))
        run("fetch", "--from", pacs.address, "--out", out, "--dates", "2019-03-01..2019-03-02")
    assert set(fetched(out)) == {"A4"}
    assert "cut its list of matches short" in reasons(out)["all of 2019-03-01"]
