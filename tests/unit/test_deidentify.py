import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

from ichtriage.dicom.deidentify import save_image
from ichtriage.dicom.encoded import DamagedImageError, EncodedImage
from ichtriage.imaging.headers import read_frames
from tests.rig import studies

SECRET = "Zebedee"


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


@pytest.fixture
def named():
    images = studies.head(size=32, thickness_mm=80, StationName="CT2", ContrastBolusAgent="None")
    (image,) = studies.enhanced(images)
    image.update(
        {
            "PatientName": SECRET,
            "OtherPatientIDs": SECRET,
            "InstitutionName": SECRET,
            "ImageComments": SECRET,
            "PatientBirthDate": "19210304",
            "RequestAttributesSequence": [item(RequestedProcedureID=SECRET)],
            "ContributingEquipmentSequence": [item(OperatorsName=SECRET, Manufacturer="ACME")],
        }
    )
    image.add_new(0x60003000, "OW", SECRET.encode() + b" ")
    image.add_new(0x00189998, "LO", SECRET)
    for dataset in (image, image.PerFrameFunctionalGroupsSequence[0]):
        dataset.private_block(0x0019, "ACME", create=True).add_new(1, "LO", SECRET)
    return image


@pytest.mark.parametrize("undefined_lengths", [False, True])
@pytest.mark.parametrize(
    "syntax",
    [
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
    ],
)
def test_identity_goes_at_every_depth_and_all_that_scoring_reads_stays(
    named, tmp_path, syntax, undefined_lengths
):
    named.file_meta.TransferSyntaxUID = syntax
    for element in named.iterall():
        element.is_undefined_length = undefined_lengths and element.VR == "SQ"
    pydicom.dcmwrite(source := tmp_path / "source", named, enforce_file_format=True)

    path = save_image(EncodedImage.read(source), tmp_path, keep_identity=False)

    assert SECRET.encode() not in path.read_bytes() and b"19210304" not in path.read_bytes()
    written = pydicom.dcmread(path)
    assert written.PatientID == named.PatientID
    assert written.StationName == "CT2"
    assert written.PatientName == ""
    assert written.PatientAge == "090Y"
    assert written.ContributingEquipmentSequence[0].Manufacturer == "ACME"
    np.testing.assert_array_equal(written.pixel_array, pydicom.dcmread(source).pixel_array)
    for before, after in zip(read_frames(source), read_frames(path), strict=True):
        changed = {name for name, value in vars(before).items() if vars(after)[name] != value}
        assert changed <= {"path", "layout", "patient"}


def test_a_screen_capture_is_never_written(named, tmp_path):
    named.SOPClassUID = uid.SecondaryCaptureImageStorage
    (source := tmp_path / "source").write_bytes(studies.encoded(named))
    assert save_image(EncodedImage.read(source), tmp_path, keep_identity=True) is None


def test_an_image_that_is_cut_short_is_refused(named, tmp_path):
    (source := tmp_path / "source").write_bytes(studies.encoded(named)[:-100])
    with pytest.raises(DamagedImageError):
        EncodedImage.read(source)
