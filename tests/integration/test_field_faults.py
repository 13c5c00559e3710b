"""Faults that scanners and archives really have. None may hide a bleed, or rule one out unseen."""

import subprocess

import cv2
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.encaps import encapsulate, get_frame
from pydicom.tag import Tag

from ichtriage.imaging.series_rules import SeriesRules
from ichtriage.imaging.study import read_study
from tests.rig import studies
from tests.rig.programs import dcmtk
from tests.rig.studies import as_new_series, head, repainted, tagged

MIDDLE = 16


@pytest.fixture
def read(decoder, tmp_path_factory):
    """What would be scored. No model takes part."""

    def read(images):
        folder = studies.save(images, tmp_path_factory.mktemp("study"))
        return read_study(sorted(folder.iterdir()), SeriesRules(), decoder)

    return read


@pytest.fixture
def as_jpeg(tmp_path):
    def convert(image, *options, edit=lambda stream: stream):
        path = tmp_path / "jpeg.dcm"
        path.write_bytes(studies.encoded(image))
        subprocess.run([dcmtk("dcmcjpeg"), *options, path, path], check=True)
        image = dcmread(path)
        stream = get_frame(image.PixelData, 0, number_of_frames=1)
        image.PixelData = encapsulate([edit(stream[: stream.rindex(b"\xff\xd9") + 2])])
        return image

    return convert


def scored(found):
    return {scan.run.first.description for scan in found.scans}


def left_out(found):
    return {a.description: set(+a.left_out) for a in found.series.values() if +a.left_out}


def same_head(found, clean, within_grey=0.05):
    difference = found.whole_head().grey.astype(int) - clean.whole_head().grey
    return found.shortfall is None and np.abs(difference).mean() < within_grey


MISSING = {
    "one, with a false spacing": lambda s: tagged(s[:15] + s[16:], SpacingBetweenSlices=10),
    "one, with a false thickness": lambda s: tagged(s[:15] + s[16:], SliceThickness=10),
    "every second, with a spacing to match": lambda s: tagged(s[::2], SpacingBetweenSlices=10),
    "every second, with no thickness": lambda s: tagged(s[::2], SliceThickness=None),
    "every third": lambda s: tagged([i for n, i in enumerate(s) if n % 3], SliceThickness=None),
}


@pytest.mark.parametrize("name", MISSING)
def test_no_tag_hides_a_missing_slice(read, name):
    assert read(MISSING[name](head())).shortfall == "gap"


def test_a_false_spacing_alone_is_no_gap(read):
    assert read(head(SpacingBetweenSlices=1)).shortfall is None


def blotted(hu):
    hu[110:150, 140:180] = 30
    return hu


UNSOUND = {
    "no rescale": lambda s: tagged(s, RescaleSlope=None, RescaleIntercept=None),
    "intercept twice": lambda s: tagged(s, RescaleIntercept=-2048),
    "a wrong slope": lambda s: tagged(s, RescaleSlope=2),
    "40 HU too bright": lambda s: tagged(s, RescaleIntercept=-984),
    "blank": lambda s: repainted(s, lambda hu: np.full_like(hu, -1000)),
    "half grey": lambda s: repainted(s, lambda hu: np.where(np.indices(hu.shape)[0] > 100, 0, hu)),
    "a flat block": lambda s: repainted(s, blotted),
    "noise": lambda s: repainted(
        s, lambda hu: np.random.default_rng(0).uniform(-1000, 3000, hu.shape)
    ),
}


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("name", UNSOUND)
def test_a_slice_that_is_unlike_its_neighbours_forbids_a_negative(read, name, count):
    images = head()
    images[MIDDLE : MIDDLE + count] = UNSOUND[name](images[MIDDLE : MIDDLE + count])
    assert read(images).shortfall == "unsound_image"


def test_a_copy_of_the_slice_before_does_not_count_as_seen(read):
    images = head()
    images[MIDDLE].PixelData = images[MIDDLE - 1].PixelData
    assert read(images).shortfall == "unsound_image"


def test_an_unsound_slice_is_alone_left_out_and_a_bleed_elsewhere_is_found(assess):
    images = head(True)
    images[8:9] = UNSOUND["no rescale"](images[8:9])
    result = assess(images)
    assert result.triage.status == "positive"
    assert result.detail.series[0].frames_left_out == {"unsound_image": 1}


def test_a_jpeg_that_its_decoder_warns_of_is_unreadable(read, as_jpeg):
    images = head()
    # Only the last rows are lost, where there is nothing but air to compare.
    images[MIDDLE] = as_jpeg(images[MIDDLE], edit=lambda stream: stream[:-400] + stream[-2:])
    assert read(images).shortfall == "unreadable_image"


def test_a_head_that_the_field_of_view_cuts_through_is_not_whole(read):
    assert read(repainted(head(), lambda hu: hu[:, :180])).shortfall == "incomplete_head"


def test_bytes_after_a_jpegs_end_and_twelve_bit_jpeg_are_taken(read, as_jpeg):
    images = head(thickness_mm=10)
    padded = [as_jpeg(image, edit=lambda stream: stream + b"\0junk" * 20) for image in images]
    extended = [as_jpeg(image, "+ee", "+q", "100", "+un") for image in images]
    assert extended[0].file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit
    assert same_head(read(padded), read(images))
    assert same_head(read(extended), read(images), within_grey=1)


def test_decimal_commas_and_numbers_under_a_text_vr_are_read(read):
    images = head(thickness_mm=10)
    clean = read(images)
    for image in images:
        for keyword in ("PixelSpacing", "ImagePositionPatient"):
            text = "\\".join(f"{mm:.6f}" for mm in image[keyword].value).replace(".", ",")
            raw = text.ljust(len(text) + len(text) % 2).encode()
            image._dict[Tag(keyword)] = RawDataElement(
                Tag(keyword), "DS", len(raw), raw, 0, False, True
            )
        for keyword, vr in (("RescaleIntercept", "LO"), ("Rows", "IS"), ("BitsStored", "SH")):
            image[keyword] = DataElement(keyword, vr, str(image[keyword].value))
    assert same_head(read(images), clean)


@pytest.mark.parametrize("value_hu", [0, 35, -500, 1500])
def test_padding_of_any_value_is_air(read, value_hu):
    images = head(thickness_mm=10)
    bordered = repainted(images, lambda hu: np.pad(hu, 24, constant_values=value_hu))
    clean = repainted(images, lambda hu: np.pad(hu, 24, constant_values=-1000))
    assert same_head(read(bordered), read(clean))


def test_a_skull_outranks_an_outline_as_large_as_a_trunk(assess):
    rng = np.random.default_rng(0)

    def in_a_bath(hu):
        wide = np.pad(hu, 24, constant_values=-1000)
        bath = np.pad(np.zeros_like(hu), 24, constant_values=1) > 0
        return np.where(bath, rng.normal(0, 5, wide.shape), wide)

    assert assess(repainted(head(True), in_a_bath)).triage.status == "positive"


def test_a_chest_does_not_hide_a_series_that_could_not_be_placed(read):
    chest = repainted(head(), studies.trunk, PixelSpacing=[1.5, 1.5])
    assert read(chest).shortfall == "not_head"
    unplaced = as_new_series(head(True), of=chest, ImagePositionPatient=None)
    assert read(chest + unplaced).shortfall == "no_geometry"


def two_series(first_tags, second_tags, **second):
    first = head(SeriesDescription="first", ConvolutionKernel="H31s", **first_tags)
    again = head(**{"bleed": True, "radius_mm": 6} | second)
    tags = {"SeriesDescription": "second", "ConvolutionKernel": "H41s", "SliceThickness": 4.8}
    return first + as_new_series(again, of=first, **tags | second_tags)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {}),
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 1}),
        ({"SeriesTime": "080000"}, {"SeriesTime": "140000"}),
        ({"AcquisitionTime": "0800"}, {"AcquisitionTime": "14"}),
        ({"AcquisitionTime": "0800"}, {"AcquisitionTime": "0800"}),
        ({"AcquisitionTime": "000000"}, {"AcquisitionTime": "000000"}),
        ({"AcquisitionDateTime": "20260101080000"}, {"AcquisitionDateTime": "20260102080000"}),
        (
            {"AcquisitionTime": "080000", "ContentTime": "080010"},
            {"AcquisitionTime": "080000", "ContentTime": "140000"},
        ),
    ],
)
def test_without_proof_of_the_same_exposure_a_series_that_differs_is_scored(read, first, second):
    assert scored(read(two_series(first, second))) == {"first", "second"}


@pytest.mark.parametrize(
    "second",
    [
        {"AcquisitionTime": "080001.25"},
        {"AcquisitionTime": "08:00:00"},
        {"AcquisitionDateTime": "20260101080000.5+0100"},
    ],
)
def test_the_same_time_in_any_spelling_proves_a_reconstruction(read, second):
    found = read(two_series({"AcquisitionTime": "080000"}, second))
    assert left_out(found) == {"second": {"other_reconstruction"}}


def test_with_no_times_the_pixels_can_prove_a_reconstruction(read):
    found = read(two_series({}, {"SliceThickness": 1.25}, bleed=None, thickness_mm=1.25))
    assert left_out(found) == {"second": {"other_reconstruction"}}


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_SPECIFIC"]}, "material_map"),
        ({"RescaleType": "MGML"}, "material_map"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "MAT_REMOVED"]}, "spectral"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "VMI"]}, "spectral"),
        ({"RescaleType": "HU_MOD"}, "spectral"),
        ({"SeriesDescription": "Mono 40keV"}, "spectral"),
    ],
)
def test_a_spectral_series_never_displaces_the_conventional_one(read, tags, reason):
    usual = head(True, thickness_mm=4, SeriesDescription="usual", AcquisitionTime="080000")
    found = read(as_new_series(head(AcquisitionTime="080000"), of=usual, **tags) + usual)
    assert scored(found) == {"usual"}
    assert list(left_out(found).values()) == [{reason}]


def test_a_spectral_series_is_scored_if_it_is_alone_or_a_later_scan(read):
    spectral = {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "VMI"], "AcquisitionTime": "0900"}
    assert read(head(**spectral)).shortfall is None
    assert scored(read(two_series({"AcquisitionTime": "0800"}, spectral))) == {"first", "second"}


OBJECTING_WORDS = [
    {"SeriesDescription": "HEAD W/OUT CONTRAST"},
    {"SeriesDescription": "HEAD 5MM PRE CTA"},
    {"SeriesDescription": "Stroke CTP - Head 5.0 Hr40"},
    {"SeriesDescription": "Beyin kontrastsız"},  # noqa: RUF001
    {"SeriesDescription": "CTA HEAD"},
    {"ContrastBolusAgent": "nessuno"},
    {"ContrastBolusAgent": "Omnipaque", "ContrastBolusVolume": 0},
    {"ContrastBolusAgent": "Omnipaque", "SeriesDescription": "Head without contrast"},
]


@pytest.mark.parametrize("tags", OBJECTING_WORDS)
def test_where_only_words_object_the_pixels_decide(read, tags):
    images = head(True, thickness_mm=10, SpecificCharacterSet="ISO_IR 192", **tags)
    assert read(images).shortfall is None
    assert read(repainted(images, with_sinus)).shortfall == "contrast"


def with_sinus(hu):
    """The sagittal sinus, lit up against the back of the skull."""
    bone = np.flatnonzero(hu[128:, 128] > 500)
    return cv2.circle(hu, (128, 124 + int(bone[0])), 5, 150, -1) if bone.size else hu


def with_arteries(hu):
    for column, row in ((95, 100), (160, 105), (100, 150), (155, 145), (128, 90)):
        if 0 < hu[row, column] < 50:
            cv2.circle(hu, (column, row), 1, 250, -1)
    return hu


def test_bright_arteries_are_contrast_but_only_where_something_speaks_of_it(read):
    images = repainted(head(), with_arteries)
    assert read(tagged(images, SeriesDescription="CTA HEAD")).shortfall == "contrast"
    assert read(images).shortfall is None


@pytest.mark.parametrize(
    ("tags", "shortfall"),
    [
        ({"ContrastBolusAgent": "0 cc"}, None),
        ({"ContrastBolusRoute": "Oral"}, None),
        (
            {"ContrastBolusAgent": "", "ContrastBolusRoute": "IV", "ContrastBolusVolume": 80},
            "contrast",
        ),
        ({"ContrastBolusAgent": "APPLIED"}, "contrast"),
    ],
)
def test_the_agent_route_and_volume_are_evidence(read, tags, shortfall):
    assert read(head(thickness_mm=10, **tags)).shortfall == shortfall


def test_words_choose_between_series(read):
    plain = head(SeriesDescription="Head")
    found = read(as_new_series(head(True), of=plain, SeriesDescription="CTA Head") + plain)
    assert left_out(found) == {"CTA Head": {"contrast"}}


@pytest.mark.parametrize("kernel", [None, "H70h"])
def test_a_sharp_kernel_alone_can_show_a_bleed_but_cannot_rule_one_out(assess, kernel):
    def sharp(bleed):
        return studies.noisy(head(bleed, size=512, thickness_mm=10, ConvolutionKernel=kernel))

    assert assess(sharp(True)).triage.status == "positive"
    normal = assess(sharp(None)).triage
    assert normal.status == "not_assessed"
    assert normal.reason == "bone_kernel"


def test_two_issuers_or_birth_dates_are_two_patients_but_leading_zeros_are_not(read):
    def shortfall(**second):
        first = head(thickness_mm=10, PatientID="007", IssuerOfPatientID="NORTH")
        return read(first[:8] + tagged(first[8:], **second)).shortfall

    assert shortfall(PatientID="7") is None
    assert shortfall(IssuerOfPatientID="SOUTH") == "patient_conflict"
