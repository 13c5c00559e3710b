"""The same head, stored differently, gives the same result: through the listener and `score`."""

import random
import subprocess
from io import BytesIO

import cv2
import numpy as np
import pytest
from pydicom import dcmread, uid

from tests.rig import studies
from tests.rig.programs import dcmtk
from tests.rig.service import Service
from tests.rig.studies import compressed, enhanced, relaid, restored, tagged


def padded(value_hu):
    def to_stored(hu):
        y, x = np.ogrid[-1 : 1 : len(hu) * 1j, -1 : 1 : len(hu) * 1j]
        return np.where(x**2 + y**2 > 1, value_hu, hu).astype(np.int16)

    return to_stored


def each_slice_its_own_scale(images):
    return [
        restored(
            [image],
            lambda hu, n=n: ((hu + 1024 + n) * n).astype(np.uint16),
            RescaleSlope=1 / n,
            RescaleIntercept=-1024 - n,
        )[0]
        for image, n in zip(images, [1, 2, 4, 8] * len(images), strict=False)
    ]


def with_syntax(images, syntax):
    for image in images:
        image.file_meta.TransferSyntaxUID = syntax
    return images


def implicit(images):
    files = map(studies.encoded, with_syntax(images, uid.ImplicitVRLittleEndian))
    return [dcmread(BytesIO(file)) for file in files]


def numbered_wrongly(images):
    for image in images:
        image.InstanceNumber = random.Random(int(image.InstanceNumber)).randint(1, 9)
    return images


def bare(images):
    needed = "SOPClassUID SOPInstanceUID StudyInstanceUID SeriesInstanceUID"
    for image in images:
        for element in list(image):
            geometry = element.keyword.startswith(("ImagePosition", "ImageOrientation"))
            if not (
                element.tag.group in (0x28, 0x7FE0) or geometry or element.keyword in needed.split()
            ):
                del image[element.tag]
    return images


def odd_uids(images):
    for number, image in enumerate(images):
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = f"01.0a.{number}"
    return tagged(images, StudyInstanceUID=f"001.ID_{studies.uid_of(images)[-9:]}")


def htj2k(images):
    import imagecodecs
    from pydicom.encaps import encapsulate

    for image in images:
        image.PixelData = encapsulate(
            [imagecodecs.htj2k_encode(image.pixel_array, reversible=True)]
        )
        image["PixelData"].VR, image["PixelData"].is_undefined_length = "OB", True
    return with_syntax(images, uid.HTJ2KLossless)


LOSSLESS = {
    "implicit": implicit,
    "deflated": lambda s: with_syntax(s, uid.DeflatedExplicitVRLittleEndian),
    "rle": lambda s: compressed(s, uid.RLELossless, encoding_plugin="gdcm"),
    "jpeg-ls": lambda s: compressed(s, uid.JPEGLSLossless),
    "jpeg-2000": lambda s: compressed(s, uid.JPEG2000Lossless),
    "htj2k": htj2k,
    "signed": lambda s: restored(s, lambda hu: hu.astype(np.int16), RescaleIntercept=0),
    "signed 12 bits": lambda s: restored(
        s, lambda hu: hu.astype(np.int16), bits=12, RescaleIntercept=0
    ),
    "slopes differ": each_slice_its_own_scale,
    "monochrome1": lambda s: restored(
        s,
        lambda hu: (3071 - hu).astype(np.uint16),
        photometric="MONOCHROME1",
        RescaleSlope=-1,
        RescaleIntercept=3071,
    ),
    "signed, labelled unsigned": lambda s: restored(
        s, lambda hu: (hu % 4096).astype(np.uint16), bits=12, RescaleIntercept=0
    ),
    "padding -2000": lambda s: restored(s, padded(-2000), RescaleIntercept=0),
    "padding -3024": lambda s: restored(s, padded(-3024), RescaleIntercept=0),
    "enhanced": enhanced,
    "enhanced, compressed": lambda s: compressed(enhanced(s), uid.JPEGLSLossless),
    "legacy converted": lambda s: enhanced(s, uid.LegacyConvertedEnhancedCTImageStorage),
    "shuffled": lambda s: random.Random(0).sample(s, len(s)),
    "vertex first, unnumbered": lambda s: tagged(s[::-1], InstanceNumber=None),
    "numbered wrongly": numbered_wrongly,
    "prone": lambda s: relaid(s, flip_rows=True, flip_columns=True),
    "feet first": lambda s: relaid(s[::-1], flip_columns=True),
    "on its side": lambda s: relaid(s, transpose=True, flip_rows=True),
    "only what pixels need": bare,
    "misspelt character set": lambda s: tagged(
        s, SpecificCharacterSet="ISO-IR 100", PatientName="Ærø^Åse"
    ),
    "odd dates, no patient": lambda s: tagged(
        s, StudyDate="31/12/26", StudyTime="7pm", PatientID=None
    ),
    "odd UIDs": odd_uids,
    "a UID like a path": lambda s: tagged(s, StudyInstanceUID=f"x/../../{studies.uid_of(s)[-9:]}"),
}
LOSSY = {
    "jpeg-ls, near lossless": lambda s: compressed(s, uid.JPEGLSNearLossless, jls_error=2),
    "jpeg-2000, lossy": lambda s: compressed(s, uid.JPEG2000, j2k_cr=[6]),
}
BY_DCMTK = {
    "big endian": ["dcmconv", "+tb"],
    "jpeg lossless": ["dcmcjpeg", "+e1"],
    "rle": ["dcmcrle"],
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), quiet_s=0.5, threads=1) as running:
        yield running.start()


def small_bleed():
    """One whose score is not pinned at 1, so that a change would show."""
    return studies.head(True, radius_mm=9, thickness_mm=7.5)


@pytest.fixture(scope="module")
def clean(service):
    images = small_bleed()
    studies.store(service.settings.dicom_port, images)
    triage = service.verdict(studies.uid_of(images))["triage"]
    assert triage["status"] == "positive"
    assert triage["finding"]["side"] == "left"
    return triage


def assert_same(served, scored, clean, within):
    assert served["status"] == clean["status"]
    assert served["finding"]["side"] == "left"
    assert served["models"]["cnn3d"] is not None, "the head should count as whole"
    assert served["score"] == pytest.approx(clean["score"], abs=within)
    assert scored.score == pytest.approx(served["score"], abs=1e-6)


@pytest.mark.parametrize("name", [*LOSSLESS, *LOSSY])
def test_a_rewritten_head_scores_the_same(name, service, assess, clean):
    images = (LOSSLESS | LOSSY)[name](small_bleed())
    assert set(studies.store(service.settings.dicom_port, images)) == {0}
    served = service.verdict(studies.uid_of(images))["triage"]
    assert_same(served, assess(images).triage, clean, 0.02 if name in LOSSLESS else 0.1)


@pytest.mark.parametrize("name", BY_DCMTK)
def test_a_head_that_dcmtk_rewrote_scores_the_same(name, service, assess, clean, tmp_path):
    images, (tool, *options) = small_bleed(), BY_DCMTK[name]
    for path in studies.save(images, tmp_path).iterdir():
        subprocess.run([dcmtk(tool), *options, path, path], check=True)
    proposal = {"big endian": "-xb", "jpeg lossless": "-xs", "rle": "-xr"}[name]
    service.send(tmp_path, options=[proposal])
    assert_same(
        service.verdict(studies.uid_of(images))["triage"], assess(tmp_path).triage, clean, 0.02
    )


def test_a_repaired_sign_is_recorded(assess):
    (series,) = assess(LOSSLESS["signed, labelled unsigned"](small_bleed())).detail.series
    assert series.repaired_sign
    assert not assess(small_bleed()).detail.series[0].repaired_sign


def test_a_syntax_that_cannot_be_decoded_is_not_negotiated(service):
    images = with_syntax(small_bleed()[:1], uid.MPEG2MPML)
    association = studies.associate(service.settings.dicom_port, images)
    (rejected,) = association.rejected_contexts
    assert rejected.status == "Transfer Syntax(es) Not Supported"


def tilted(images, degrees):
    """The same slices, as a gantry tilted by so much would have placed them."""
    angle = np.radians(degrees)
    for image in images:
        x, y, z = map(float, image.ImagePositionPatient)
        z_table = z / np.cos(angle)
        shift_pixels = z_table * np.sin(angle) / float(image.PixelSpacing[0])
        moved = cv2.warpAffine(
            image.pixel_array, np.array([[1, 0, 0], [0, 1, shift_pixels]]), image.pixel_array.shape
        )
        image.set_pixel_data(moved, "MONOCHROME2", 12, generate_instance_uid=False)
        image.ImagePositionPatient = [
            x,
            round(y * np.cos(angle), 3),
            round(z_table - y * np.sin(angle), 3),
        ]
        image.ImageOrientationPatient = [
            1,
            0,
            0,
            0,
            round(np.cos(angle), 6),
            round(-np.sin(angle), 6),
        ]
    return images


def rounded_positions(images):
    for image in images:
        image.ImagePositionPatient[2] = round(float(image.ImagePositionPatient[2]), 0)
    return images


def off_centre(images):
    def into_wide_field(hu):
        return (np.pad(hu, ((20, 280), (200, 100)), constant_values=-1000) + 1024).astype(np.uint16)

    return restored(images, into_wide_field)


GEOMETRIES = {
    "tilt +20": lambda bleed: tilted(studies.head(bleed), 20),
    "tilt -20": lambda bleed: tilted(studies.head(bleed), -20),
    "uneven": lambda bleed: (
        studies.head(bleed, thickness_mm=2.5)[:20] + studies.head(bleed, thickness_mm=10)[5:]
    ),
    "rounded": lambda bleed: rounded_positions(studies.head(bleed, thickness_mm=4.75)),
    "0.5 mm": lambda bleed: studies.head(bleed, thickness_mm=0.5),
    "10 mm": lambda bleed: studies.head(bleed, thickness_mm=10),
    "overlapping": lambda bleed: tagged(studies.head(bleed, thickness_mm=2.5), SliceThickness=5),
    "1024": lambda bleed: studies.head(bleed, size=1024, thickness_mm=10),
    "not square": lambda bleed: restored(
        studies.head(bleed), lambda hu: (hu[:, :-24] + 1024).astype(np.uint16)
    ),
    "off centre in 500 mm": lambda bleed: off_centre(studies.head(bleed)),
}


@pytest.mark.parametrize("bleed", [False, True])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_any_geometry_is_scored(name, bleed, assess):
    triage = assess(studies.as_new_study(GEOMETRIES[name](bleed))).triage
    assert triage.status == ("positive" if bleed else "negative")
    if bleed:
        assert triage.finding.side == "left"
        # The ellipsoid holds 15 mL.
        assert 8 < triage.finding.volume_ml < 25


def test_a_bleed_on_the_right_is_reported_and_outlined_there(assess):
    images = relaid(studies.head((-28, 10, 0)), flip_columns=True)
    result = assess(images)
    finding = result.triage.finding
    slab = result.detail.slabs[finding.key_slab]
    (image,) = [image for image in images if image.SOPInstanceUID == finding.key_sop_instance_uid]
    column, row = np.mean(max(slab.outlines, key=len), axis=0).round().astype(int)
    assert finding.side == "right"
    assert 55 < studies.hu_of(image)[row, column] < 80
