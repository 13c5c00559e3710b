"""Small generated copies of the public sets, laid out as they are published."""

import csv
from dataclasses import replace

import cv2
import nibabel
import numpy as np
import pydicom
import pytest

from ichtriage.datasets import rsna
from ichtriage.datasets.cases import read_head
from ichtriage.datasets.public_sets import read_public_set
from ichtriage.errors import IchtriageError
from ichtriage.imaging.head import SIZE
from ichtriage.imaging.series_rules import SeriesRules
from ichtriage.reasons import Reason
from ichtriage.subtypes import Subtype
from ichtriage.training.data.cache import prepare
from ichtriage.training.data.preparing import prepare_all
from tests.rig.studies import head, save

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
LEFT_BLEED = (30, 0, 5)


def small_head(centre=None, **tags):
    return head(centre, radius_mm=16, size=128, thickness_mm=5, **tags)


def hounsfield(image):
    return image.pixel_array * float(image.RescaleSlope) + float(image.RescaleIntercept)


def bleeding(images):
    """Where the generated bleed is, from the same head without it."""
    pairs = zip(images, small_head(), strict=True)
    return np.array([hounsfield(a) - hounsfield(b) > 15 for a, b in pairs])


@pytest.fixture
def rsna_copy(tmp_path):
    """Two studies of one patient, with the challenge's names in place of UIDs, in no order."""
    folder = tmp_path / "rsna-intracranial-hemorrhage-detection"
    (folder / "stage_2_train").mkdir(parents=True)
    rng, rows = np.random.default_rng(0), []
    for study, centre in (("ID_aaaaaaaaaa", LEFT_BLEED), ("ID_bbbbbbbbbb", None)):
        images = small_head(centre)
        for image, blood in zip(images, bleeding(images), strict=True):
            name = f"ID_{rng.integers(16**9):09x}"
            del image.SOPClassUID, image.InstanceNumber
            with pydicom.config.disable_value_validation():
                image.SOPInstanceUID, image.PatientID = name, "ID_12345678"
                image.StudyInstanceUID, image.SeriesInstanceUID = study, study.upper()
            image.preamble = bytes(128)
            image.save_as(folder / "stage_2_train" / f"{name}.dcm")
            found = ("any", Subtype.INTRAPARENCHYMAL) if blood.any() else ()
            rows += [(f"{name}_{kind}", int(kind in found)) for kind in (*Subtype, "any")]
    # The published table repeats a few rows. A part of the set lacks files that it names.
    rows = [*sorted(rows), rows[0], ("ID_000000000_any", 1)]
    with (folder / "stage_2_train.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("ID", "Label"), *rows])
    return tmp_path


def test_rsna_files_are_regrouped_into_studies_with_a_label_on_each_slab(rsna_copy, decoder):
    bleed, normal = read_public_set(rsna_copy)
    assert bleed.ich is True
    assert normal.ich is False
    assert bleed.patient == normal.patient
    prepared = prepare(bleed, rsna_copy / "heads", decoder, SeriesRules())
    on_slabs = bleeding(small_head(LEFT_BLEED)).any(axis=(1, 2))
    assert 2 < on_slabs.sum() < 10
    assert prepared.slice_labels[:, 0].tolist() == on_slabs.tolist()
    assert not prepared.has_unplaced_bleed


def test_rsna_headers_are_read_once_and_again_when_the_files_change(rsna_copy, monkeypatch):
    first = read_public_set(rsna_copy)
    with monkeypatch.context() as patch:
        patch.setattr(rsna, "identify", None)
        assert [list(c.files) for c in read_public_set(rsna_copy)] == [list(c.files) for c in first]
    first[0].files[0].unlink()
    assert len(read_public_set(rsna_copy)[0].files) == len(first[0].files) - 1


def test_a_wrong_row_of_rsnas_table_is_named(rsna_copy):
    table = next(rsna_copy.rglob("stage_2_train.csv"))
    table.write_text("ID,Label\nID_1_any,1\nID_2_any,0.5\n")
    with pytest.raises(IchtriageError, match="line 3"):
        read_public_set(rsna_copy)


def write_cq500_reads(folder, votes):
    findings = ("ICH", "IPH", "IVH", "SDH", "EDH", "SAH", "Fracture")
    rows = [["name", "Category", *(f"R{r}:{f}" for r in (1, 2, 3) for f in findings)]]
    for number, readers in votes.items():
        reads = (int(finding in read) for read in readers for finding in findings)
        rows.append([f"CQ500-CT-{number}", "B1", *reads])
    with (folder / "reads.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def test_cq500_is_labelled_by_two_readers_of_three(tmp_path):
    votes = {1: ["ICH SDH", "ICH SDH SAH", ""], 10: ["ICH IPH", "", ""], 11: ["", "", ""]}
    write_cq500_reads(tmp_path, votes)
    with pytest.raises(IchtriageError, match="unzip"):
        read_public_set(tmp_path)
    for number in (1, 10):
        study = tmp_path / "qct01" / f"CQ500CT{number} CQ500CT{number}"
        save(small_head()[:number], study / "Unknown Study" / "CT Plain")
    assert [(c.name, len(c.files), c.labels.tolist()) for c in read_public_set(tmp_path)] == [
        ("CQ500-CT-1", 1, [1, 0, 0, 0, 0, 1]),
        ("CQ500-CT-10", 10, [0] * 6),
    ]


@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, 1), (1, -1, -1)])
def test_bhsd_keeps_its_mask_on_the_blood_however_its_axes_run(tmp_path, decoder, flips):
    images = small_head(LEFT_BLEED)
    mm = float(images[0].PixelSpacing[0])
    affine = np.diag([-mm * flips[0], -mm * flips[1], 5 * flips[2], 1])
    volumes = {
        "images": np.array(list(map(hounsfield, images))),
        "ground truths": 2 * bleeding(images),
    }
    for name, volume in volumes.items():
        (folder := tmp_path / "label_192" / name).mkdir(parents=True)
        stored = volume.T[:: flips[0], :: flips[1], :: flips[2]].astype(np.int16)
        nibabel.save(nibabel.Nifti1Image(stored, affine), folder / "ID_1a_ID_2b.nii.gz")
    (case,) = read_public_set(tmp_path)
    assert case.patient == "ID_1a"
    assert case.labels.tolist() == [1, 0, 1, 0, 0, 0]
    framed, masks = read_head(case, decoder)
    on_slabs = bleeding(images).any(axis=(1, 2)).tolist()
    assert case.slice_labels[:, 0].tolist() == masks.any(axis=(1, 2)).tolist() == on_slabs
    assert np.nonzero(masks)[2].min() > SIZE / 2
    assert np.median(framed.grey[masks > 127]) > 150


def test_phe_sich_gives_a_mask_from_its_boxes_and_a_part_with_no_blood(tmp_path, decoder):
    images = small_head(LEFT_BLEED)
    rows, blood = [("patient", "slice", "fold", "boxes")], bleeding(images)
    (tmp_path / "0001").mkdir()
    for index, image in enumerate(images):
        grey = np.clip((hounsfield(image) + 20) * 255 / 120, 0, 255).astype(np.uint8)
        cv2.imwrite(str(tmp_path / "0001" / f"{index:02}.jpg"), grey)
        rows.append(("0001", index, 2, "64 40 110 90" if blood[index].any() else ""))
    with (tmp_path / "slices.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    study, part = read_public_set(tmp_path)
    assert study.ich is True
    assert part.ich is False
    assert part.patient == study.patient
    assert part.fold == 2
    assert len(part.files) == len(images) - blood.any(axis=(1, 2)).sum() - 2
    found = np.array(study.read_pictures().masks) > 0
    assert 2 * (found & blood).sum() / (found.sum() + blood.sum()) > 0.8


def test_several_processes_prepare_what_one_does(rsna_copy, monkeypatch):
    monkeypatch.setattr("ichtriage.training.data.preparing.CASES_A_TASK", 1)
    cases = read_public_set(rsna_copy)
    cases.append(replace(cases[1], files=cases[1].files[:12], file_labels=None))
    one, several = (
        list(prepare_all(cases, rsna_copy / str(count), SeriesRules(), processes=count))
        for count in (1, 2)
    )
    assert [p.fingerprint for p in several[:2]] == [p.fingerprint for p in one[:2]]
    assert several[0].case is cases[0]
    assert isinstance(several[2], Reason) and several[2] is one[2]
