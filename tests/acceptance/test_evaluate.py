"""`evaluate` on generated heads. This shows no accuracy."""

import json
import shutil
from zipfile import ZipFile

import pytest

from ichtriage.datasets.site_set import read_cases, read_data
from ichtriage.errors import IchtriageError
from tests.rig import studies
from tests.rig.archives import rows_of
from tests.rig.service import run


def add(folder, name, accession, **tags):
    images = studies.head(size=32, thickness_mm=80, AccessionNumber=accession, **tags)
    return studies.save(images, folder / name)


def test_it_accounts_for_every_row_and_compares_two_bundles(tmp_path):
    site = studies.write_site(tmp_path / "site", range(1, 6))
    for name, age, sex in (("s1", "070Y", "F"), ("s2", "030Y", "M")):
        images = studies.tagged(studies.load(site / name), PatientAge=age, PatientSex=sex)
        shutil.rmtree(site / name)
        studies.save(images, site / name)
    for partial in ("s3", "s4"):
        for path in sorted((site / partial).iterdir())[4:]:
            path.unlink()
    (site / "labels.csv").write_text("Accession,ICH\n1,1\n2,0\n3,1\n4,0\n5,\n<b>,1\n")
    archive, out = shutil.make_archive(site, "zip", tmp_path, "site"), tmp_path / "report"

    done = run("evaluate", archive, "--against", "open", "--out", out)

    assert "1 of the rows, with no images: <b>" in done.stderr and "Gain over open" in done.stdout
    report = json.loads((out / "evaluation.json").read_text())
    assert report["without_images"] == ["<b>"]
    assert report["unlabelled"] == ["5"]
    figures = report["studies"]
    assert figures["not_assessed"] == {"incomplete_head": 2}
    assert figures["normals_not_assessed"] == 1
    assert figures["confusion"]["false_negatives"] >= 1
    assert figures["rates"]["sensitivity"]["n"] == 2
    assert figures["rates"]["specificity"]["n"] == 1
    assert report["against"]["studies"]["auc"]["gain"]["n"] == 3
    assert list(report["by_age"]) == ["18 to 39", "65 to 79", "unknown"]
    assert report["by_sex"]["female"]["bleeds"] == 1
    rows = {row["name"]: row for row in rows_of(out / "studies.csv")}
    assert {name for name, row in rows.items() if row["score"]} == {"1", "2", "5"}
    assert rows["4"]["status"] == "not_assessed"
    assert rows["4"]["accession_number"] == '="004"'
    assert rows["1"]["score"] != rows["1"]["against_score"]
    assert "<b>" not in (out / "evaluation.html").read_text()


def test_a_folder_may_hold_a_zip_for_each_study(tmp_path):
    (site := tmp_path / "site").mkdir()
    for name in ("a", "b", "c"):
        shutil.make_archive(site / name, "zip", add(tmp_path, name, name.upper()))
    (site / "labels.csv").write_text("path,accession,ich\na.zip,,1\nb,,0\n,C,1")
    cases = read_cases([site], None, print, scratch=tmp_path / "scratch")
    assert {case.name: len(case.files) for case in cases} == {"a.zip": 2, "b": 2, "C": 2}


def test_a_broken_zip_is_named_and_no_zip_writes_outside_its_folder(tmp_path):
    with ZipFile(archive := tmp_path / "site.zip", "w") as writer:
        writer.writestr("../../escaped", "")
    with pytest.raises(IchtriageError, match=r"no label table at .*site\.zip"):
        read_cases([archive], None, print, scratch=tmp_path / "scratch")
    assert not (tmp_path / "escaped").exists()
    archive.write_bytes(archive.read_bytes()[:40])
    with pytest.raises(IchtriageError, match=r"cannot unpack .*site\.zip"):
        read_cases([archive], None, print, scratch=tmp_path / "scratch")


def test_a_number_that_may_have_lost_its_zeros_is_never_guessed(tmp_path):
    add(tmp_path, "a", "12", PatientID="ANN")
    add(tmp_path, "b", "0012", PatientID="BOB")
    add(tmp_path, "c", "007")

    def read(text):
        (tmp_path / "labels.csv").write_text(text)
        data = read_data([tmp_path], None, print)
        return [case.files[0].parent.name for case in data.cases], data.without_images

    assert read("accession,ich\n12,1\n7,0") == (["c"], ["12"])
    assert read("accession,ich\n12,1\n007,0") == (["a", "c"], [])
    assert read("accession,mrn,ich\n12,BOB,1") == (["b"], [])


def test_wrong_and_conflicting_labels_stop_it_and_are_named(tmp_path):
    add(tmp_path, "a", "A")
    (tmp_path / "labels.csv").write_text("path,ich,sdh\na,1,\na,0,\na,maybe,\na,0,1\n")
    with pytest.raises(IchtriageError, match=r"lines 2 and 3.*line 4: 'maybe'.*line 5: .*subtype"):
        read_cases([tmp_path], None, print)
