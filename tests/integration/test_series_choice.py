import re

import numpy as np
import pytest
from pydicom import uid

from ichtriage.imaging.series_rules import SeriesRules
from tests.rig import studies
from tests.rig.studies import as_new_series, head, noisy, repainted, restored, tagged, trunk

CORONAL, SAGITTAL = [1, 0, 0, 0, 0, -1], [0, 1, 0, 0, 0, -1]


def uses(assessment):
    return {series.description: series.reason for series in assessment.detail.series}


def test_of_a_whole_examination_the_soft_axial_series_is_scored_and_the_rest_say_why_not(assess):
    thick = head(SeriesDescription="thick")

    def series(name, images, **tags):
        return as_new_series(images, of=thick, SeriesDescription=name, **tags)

    result = assess(
        series("scout", thick[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
        + series("bone", thick, ConvolutionKernel="H70h")
        + series("thin", head(thickness_mm=2.5))
        + series("coronal", thick[:3], ImageOrientationPatient=CORONAL)
        + series("sagittal", thick[:3], ImageOrientationPatient=SAGITTAL)
        + series("dose", thick[:1], SOPClassUID=uid.XRayRadiationDoseSRStorage, Modality="SR")
        + series("capture", thick[:1], SOPClassUID=uid.SecondaryCaptureImageStorage)
        + thick
    )
    assert result.triage.status == "negative"
    assert uses(result) == {
        "thick": None,
        "scout": "localizer",
        "bone": "bone_kernel",
        "thin": "other_reconstruction",
        "coronal": "not_axial",
        "sagittal": "not_axial",
        "dose": "not_an_image",
        "capture": "not_an_image",
    }


def test_a_localizer_or_an_object_with_no_geometry_inside_the_series_is_alone_left_out(assess):
    images = head()
    same_series = {"SeriesInstanceUID": images[0].SeriesInstanceUID}
    images += as_new_series(
        images[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **same_series
    )
    images += as_new_series(images[:1], ImagePositionPatient=None, **same_series)
    result = assess(images)
    assert result.triage.status == "negative"
    assert result.detail.series[0].frames_left_out == {"localizer": 1, "no_geometry": 1}


@pytest.mark.parametrize("second", [{"AcquisitionNumber": 2}, {"AcquisitionTime": "120100"}])
@pytest.mark.parametrize("bleed_in", [0, 1])
def test_two_acquisitions_in_one_series_are_separate_stacks(assess, second, bleed_in):
    first = head(bleed_in == 0, AcquisitionNumber=1, AcquisitionTime="120000")
    again = as_new_series(
        head(bleed_in == 1), of=first, SeriesInstanceUID=first[0].SeriesInstanceUID, **second
    )
    result = assess(first + again)
    assert result.triage.status == "positive"
    assert len(result.detail.slabs) == len(first)


@pytest.mark.parametrize(
    ("bleed", "status"), [(None, "negative"), ((20, 0, -35), "positive"), ((20, 0, 35), "positive")]
)
def test_base_and_vertex_as_two_series_make_one_head(assess, bleed, status):
    base = head(bleed, thickness_mm=2.5)[:28]
    triage = assess(base + as_new_series(head(bleed)[14:], of=base)).triage
    assert triage.status == status
    assert None not in triage.models.model_dump().values()


@pytest.mark.parametrize("repeat", [{}, {"thickness_mm": 2.5, "AcquisitionTime": "120200"}])
def test_a_bleed_in_a_repeat_after_motion_is_found(assess, repeat):
    first = head(AcquisitionTime="120000")
    again = as_new_series(head(True, **repeat)[8:], of=first)
    triage = assess(first + again).triage
    assert triage.status == "positive"
    assert triage.series_instance_uid == again[0].SeriesInstanceUID


def test_of_plain_and_contrast_series_the_plain_one_is_scored(assess):
    plain = head(StudyDescription="CT HEAD W/WO", SeriesDescription="a", ContrastBolusAgent="NONE")
    result = assess(
        plain
        + as_new_series(head(True), of=plain, SeriesDescription="b", ContrastBolusAgent="Iohexol")
    )
    assert result.triage.status == "negative"
    assert uses(result) == {"a": None, "b": "contrast"}


def test_with_no_description_or_kernel_the_pixels_tell_bone_from_soft(assess):
    soft = head(SpecificCharacterSet="ISO_IR 192", SeriesDescription="頭部")
    result = assess(as_new_series(noisy(soft), SeriesDescription=None) + soft)
    assert result.triage.status == "negative"
    assert uses(result) == {"頭部": None, "": "bone_kernel"}


UNSCORABLE = {
    "contrast": lambda: head(ContrastBolusAgent="Omnipaque 350"),
    "perfusion": lambda: head(ImageType=["DERIVED", "PRIMARY", "PERFUSION"]),
    "bone_kernel": lambda: noisy(head(size=512, thickness_mm=10)),
    "not_head": lambda: repainted(head(), trunk, PixelSpacing=[1.5, 1.5], BodyPartExamined="HEAD"),
    "not_ct": lambda: head(SOPClassUID=uid.MRImageStorage, Modality="MR"),
    "no_hounsfield_units": lambda: restored(
        head(), lambda hu: hu.clip(0, 255).astype(np.uint8), bits=8
    ),
    "incomplete_head": lambda: head()[:20],
}


@pytest.mark.parametrize("reason", UNSCORABLE)
def test_what_cannot_be_scored_is_not_assessed_with_its_reason(assess, reason):
    triage = assess(UNSCORABLE[reason]()).triage
    assert triage.status == "not_assessed"
    assert triage.reason == reason
    assert triage.score is None
    assert triage.explanation


@pytest.mark.parametrize(
    "kept", [slice(8, None), slice(0, 22), slice(None, None, 2), slice(13, 14)]
)
def test_part_of_a_head_is_never_negative(assess, kept):
    assert assess(head()[kept]).triage.status == "not_assessed"


@pytest.mark.parametrize("tags", [{}, {"SliceThickness": None}])
def test_one_missing_slice_is_a_gap(assess, tags):
    images = head(**tags)
    assert assess(images[:15] + images[16:]).triage.reason == "gap"


def test_part_of_a_head_can_be_positive_and_the_papers_models_do_not_run(assess):
    triage = assess(head(True)[15:18]).triage
    assert triage.status == "positive"
    assert triage.models.cnn3d is None
    assert triage.models.kmc is None


def test_a_contrast_abdomen_or_a_knee_is_certainly_not_a_head_but_a_mislabelled_head_is_one(assess):
    abdomen = tagged(UNSCORABLE["not_head"](), ContrastBolusAgent="Iohexol")
    knee = repainted(head(), trunk, PixelSpacing=[0.5, 0.5], BodyPartExamined="KNEE")
    assert [assess(images).triage.reason for images in (abdomen, knee)] == ["not_head"] * 2
    assert assess(head(True, BodyPartExamined="CHEST")).triage.status == "positive"


def test_a_site_can_include_and_exclude_series(assess):
    images = head(SeriesDescription="Stroke 5mm", ContrastBolusAgent="per protocol")
    stroke = re.compile("stroke", re.IGNORECASE)
    assert assess(images, SeriesRules(include=stroke)).triage.status == "negative"
    assert (
        assess(tagged(images, ContrastBolusAgent=None), SeriesRules(exclude=stroke)).triage.reason
        == "excluded_by_site"
    )


@pytest.mark.parametrize(("bleed", "status"), [(True, "positive"), (False, "failed")])
@pytest.mark.parametrize("syntax", [None, uid.JPEGLSLossless])
def test_a_truncated_image_is_left_out_and_forbids_a_negative(
    assess, tmp_path, bleed, status, syntax
):
    images = head(bleed)
    images[5:6] = studies.compressed(images[5:6], syntax) if syntax else images[5:6]
    path = studies.save(images, tmp_path) / "00005.dcm"
    path.write_bytes(path.read_bytes()[:-3000])
    result = assess(tmp_path)
    assert result.triage.status == status
    assert (
        sum(series.frames_left_out.get("unreadable_image", 0) for series in result.detail.series)
        == 1
    )
