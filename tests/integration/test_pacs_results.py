import multiprocessing
import subprocess
import threading
from io import BytesIO

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy import ndimage
from sqlalchemy import select

from ichtriage import DISCLAIMER
from ichtriage.database.tables.studies import VerdictRow
from ichtriage.outbox.courier import couriers
from tests.rig import studies
from tests.rig.alerts import deliver, deliver_for, dismiss
from tests.rig.peers import Archive, certificate, server_tls
from tests.rig.programs import program
from tests.rig.servers import Orthanc

# These tests are of the objects, which do not depend on the database.
pytestmark = pytest.mark.parametrize("database_settings", ["sqlite"], indirect=True)
SMALL = {"size": 128, "thickness_mm": 10}


@pytest.fixture
def pacs():
    with Archive() as archive:
        yield archive


@pytest.fixture
def site(open_site, pacs):
    return open_site(pacs_destinations=pacs.address)


@pytest.fixture
def assert_valid(tmp_path):
    def check(results):
        assert results
        for result in results:
            (path := tmp_path / "result.dcm").write_bytes(studies.encoded(result))
            said = subprocess.run([program("dciodvfy"), path], capture_output=True).stderr
            assert [line for line in said.splitlines() if b"Error" in line] == []

    return check


def outcomes(site):
    return [(alert.state, alert.last_error) for alert in site.alerts()]


def titles(results):
    return [result.SeriesDescription.removeprefix("ichtriage: ") for result in results]


def values(dataset, keyword):
    """Every value of an attribute, at any depth."""
    return [element.value for element in dataset.iterall() if element.keyword == keyword]


def test_a_real_pacs_stores_valid_objects_which_are_ignored_when_they_come_back(
    open_site, assert_valid
):
    with Orthanc() as pacs:
        site = open_site(pacs_destinations=f"ORTHANC@127.0.0.1:{pacs.dicom_port}")
        images = studies.head(True, IssuerOfPatientID="NORTH", PatientName="Åse^Øy", **SMALL)
        study = site.score(studies.tagged(images, SpecificCharacterSet="ISO_IR 100"))
        deliver(site)
        dismiss(site, study.study_instance_uid)
        deliver(site)
        results = [
            pydicom.dcmread(BytesIO(pacs.http.get(f"/instances/{id_}/file").content))
            for id_ in pacs.http.get("/instances").json()
        ]
    assert outcomes(site) == [("sent", None)] * 2
    assert_valid(results)
    assert {result.Modality for result in results} == {"OT", "SEG", "SR"}
    for result in results:
        assert result.StudyInstanceUID == study.study_instance_uid
        assert result.PatientID == study.patient_id
        assert result.IssuerOfPatientID == "NORTH"
        assert result.PatientName == "Åse^Øy"
        assert f"stub {study.triage.model_sha256[:12]}" in result.ManufacturerModelName
        assert DISCLAIMER in str(values(result, "TextValue") + values(result, "ImageComments"))
    site.receive(results)
    assert site.study(study.study_instance_uid).image_count == study.image_count


def test_each_bleeding_slice_has_a_picture_with_the_finding_and_its_image_number(site, pacs):
    images = studies.head(True, **SMALL)
    study = site.score(images)
    deliver(site)
    numbers = {image.SOPInstanceUID: image.InstanceNumber for image in images}
    bleeding = [slab.sop_instance_uid for slab in study.slabs if slab.outlines]
    assert len(bleeding) > 1
    for picture, source in zip(pacs.of("OT"), bleeding, strict=True):
        assert values(picture, "ReferencedSOPInstanceUID") == [source]
        assert f"image {numbers[source]}" in picture.ImageComments
        assert f"left, about {study.triage.finding.volume_ml:.1f} mL" in picture.ImageComments
        caption = picture.pixel_array[picture.Columns :]
        assert caption.any()


def test_the_report_points_at_the_segment_and_at_each_region(site, pacs):
    study = site.score(studies.head(True, **SMALL))
    deliver(site)
    content = highdicom.sr.srread(BytesIO(studies.encoded(pacs.of("SR")[0]))).content
    (whole,) = content.get_volumetric_roi_measurement_groups()
    segment = whole.referenced_segment
    assert segment.referenced_sop_instance_uid == pacs.of("SEG")[0].SOPInstanceUID
    volumes = [m.value for m in whole.get_measurements() if m.name.meaning == "Volume"]
    assert volumes == [study.triage.finding.volume_ml]
    known = {slab.sop_instance_uid for slab in study.slabs} | {segment.referenced_sop_instance_uid}
    assert set(values(pacs.of("SR")[0], "ReferencedSOPInstanceUID")) <= known
    outlines = [(slab, outline) for slab in study.slabs for outline in slab.outlines]
    regions = content.get_planar_roi_measurement_groups()
    for region, (slab, outline) in zip(regions, outlines, strict=True):
        assert values(region.roi, "ReferencedSOPInstanceUID") == [slab.sop_instance_uid]
        assert np.allclose(region.roi.value[: len(outline)], np.add(outline, 0.5), atol=0.01)


def turned(images):
    return studies.repainted(images, lambda hu: studies.turned(hu, 25))


def tilted(images):
    """As under a gantry tilt of 36 degrees: each image starts one row further along its columns."""
    cos, sin = np.cos(tilt := np.arctan(images[0].PixelSpacing[0] / 2.5)), np.sin(tilt)
    to_patient = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    copies = []
    for number, image in enumerate(images):
        rows = number - len(images) // 2 - 5
        (copy,) = studies.repainted([image], lambda hu, rows=rows: np.roll(hu, -rows, axis=0))
        origin = np.add(image.ImagePositionPatient, [0, rows * image.PixelSpacing[0], 0])
        copy.ImagePositionPatient = (to_patient @ origin).round(4).tolist()
        copy.ImageOrientationPatient = to_patient.T[:2].round(6).ravel().tolist()
        copies.append(copy)
    return copies


def clot_in(image):
    """The generated haematoma, found by its density alone."""
    hu = studies.hu_of(image)
    return ndimage.binary_opening((hu > 48) & (hu < 90), iterations=2)


@pytest.mark.parametrize(
    ("scanned", "is_multiframe"),
    [
        pytest.param(lambda images: images, False, id="plain"),
        pytest.param(turned, False, id="turned"),
        pytest.param(tilted, False, id="tilted"),
        pytest.param(lambda i: tilted(turned(i))[::-1], True, id="all, multi-frame, top first"),
        pytest.param(
            lambda i: studies.relaid(i, transpose=True, flip_rows=True), False, id="relaid"
        ),
        pytest.param(lambda i: studies.tagged(i, FrameOfReferenceUID=None), False, id="no frame"),
    ],
)
def test_the_segment_covers_the_blood_on_the_image_that_each_frame_names(
    site, pacs, assert_valid, scanned, is_multiframe
):
    images = scanned(studies.head(True, size=128, thickness_mm=2.5))
    site.score(studies.enhanced(images) if is_multiframe else images)
    deliver(site)
    (segmentation,) = pacs.of("SEG")
    assert_valid([segmentation, *pacs.of("SR"), pacs.of("OT")[0]])
    uids = [image.SOPInstanceUID for image in images]
    assert set(values(segmentation, "ReferencedSOPInstanceUID")) <= set(uids)
    (orientation,) = values(segmentation, "ImageOrientationPatient")
    assert np.allclose(orientation, images[0].ImageOrientationPatient, atol=1e-5)
    clots = np.array([clot_in(image) for image in images])
    masks = np.zeros_like(clots)
    groups = segmentation.PerFrameFunctionalGroupsSequence
    for mask, group in zip(segmentation.pixel_array, groups, strict=True):
        (reference,) = group.DerivationImageSequence[0].SourceImageSequence
        index = uids.index(reference.ReferencedSOPInstanceUID)
        index = reference.ReferencedFrameNumber - 1 if is_multiframe else index
        position = group.PlanePositionSequence[0].ImagePositionPatient
        assert np.allclose(position, images[index].ImagePositionPatient, atol=1e-3)
        masks[index] = mask
    dice = 2 * (masks & clots).sum() / (masks.sum() + clots.sum())
    assert dice > 0.8
    for index in np.argsort(clots.sum(axis=(1, 2)))[-6:]:
        centres = [ndimage.center_of_mass(marked[index]) for marked in (masks, clots)]
        assert np.abs(np.subtract(*centres)).max() < 0.7


def test_a_turned_heads_picture_is_straight_and_outlines_the_blood_on_the_patients_left(site, pacs):
    site.score(turned(studies.head(True, size=256, thickness_mm=10)))
    deliver(site)
    (key,) = (picture for picture in pacs.of("OT") if "key slice" in picture.ImageComments)
    rgb = key.pixel_array[: key.Columns].astype(int)
    down, across = np.argwhere(rgb[..., 0] - rgb[..., 2] > 100).mean(axis=0) - key.Columns / 2
    left_mm, behind_mm, _ = studies.LEFT_BLEED
    assert abs(np.degrees(np.arctan2(down, across) - np.arctan2(behind_mm, left_mm))) < 6


def test_no_object_names_a_side_where_the_midline_is_unsure(site, pacs, assert_valid):
    site.score(studies.head(True, **SMALL))
    with site.database.write() as tx:
        verdict = tx.session.scalars(select(VerdictRow)).one()
        unsure = verdict.triage.finding.model_copy(update={"side": None})
        verdict.triage = verdict.triage.model_copy(update={"finding": unsure})
        verdict.detail = verdict.detail.model_copy(update={"midline_is_sure": False})
    deliver(site)
    assert_valid([pacs.of("OT")[0], *pacs.of("SR")])
    assert "Laterality" not in values(pacs.of("SR")[0], "CodeMeaning")
    for picture in pacs.of("OT"):
        assert "left" not in picture.ImageComments
        assert not picture.PatientOrientation
        assert not picture.pixel_array[:30, :30].any()


@pytest.mark.parametrize(
    "faults",
    [
        {"PatientBirthDate": "00000000", "StudyTime": "13:05:00", "PatientName": "O\\Brien^Pat"},
        {
            "PatientBirthDate": "1950.02.30",
            "StudyTime": "256100",
            "PatientSex": "MALE",
            "PatientName": "A^B^C^D^E^F^" + "G" * 80,
            "ReferringPhysicianName": "X\\Y",
            "StudyID": "1" * 30,
            "StudyDescription": "CT\\HEAD",
            "PatientAge": "old",
        },
    ],
)
def test_faults_in_the_scanners_header_stop_no_object(site, pacs, assert_valid, faults):
    site.score(studies.tagged(studies.head(True, **SMALL), **faults))
    deliver(site)
    assert outcomes(site) == [("sent", None)]
    assert_valid([pacs.of(modality)[0] for modality in ("OT", "SEG", "SR")])


def test_a_pacs_that_takes_only_pictures_gets_them_and_a_dismissal_too(open_site, assert_valid):
    with Archive(without=[uid.ComprehensiveSRStorage, uid.SegmentationStorage]) as pacs:
        site = open_site(pacs_destinations=pacs.address)
        study = site.score(studies.head(True, **SMALL))
        deliver(site)
        dismiss(site, study.study_instance_uid)
        deliver(site)
    assert [alert.state for alert in site.alerts()] == ["sent", "sent"]
    assert "no report: it does not take the SOP class" in site.alerts()[0].last_error
    assert titles(pacs.objects)[-2:] == ["suspected bleed, not for diagnosis", "dismissed"]
    assert_valid(pacs.objects[-1:])


def test_a_refused_object_keeps_back_no_other_and_is_not_sent_without_end(site, pacs):
    pacs.answer = lambda result: 0xC000 if result.Modality == "SEG" else 0
    site.score(studies.head(True, **SMALL))
    deliver(site)
    assert pacs.of("OT") and pacs.of("SR")
    assert uid.SegmentationStorage not in values(pacs.of("SR")[0], "ReferencedSOPClassUID")
    deliver_for(site, seconds=20)
    assert outcomes(site) == [("sent", "no segmentation: it answered 0xC000")]


def test_a_full_pacs_is_tried_until_it_has_all_and_may_call_repeats_duplicates(site, pacs):
    def answer(result):
        if result.SOPInstanceUID in [stored.SOPInstanceUID for stored in pacs.objects]:
            return 0x0111
        return 0xA700 if is_full and result.Modality == "SR" else 0

    pacs.answer, is_full = answer, True
    site.score(studies.head(True, **SMALL))
    deliver_for(site, seconds=20)
    assert outcomes(site) == [("waiting", "no report: it answered 0xA700")]
    is_full = False
    deliver_for(site, seconds=10)
    assert outcomes(site) == [("sent", None)]
    assert len(pacs.of("SR")) == 1


def test_a_repeat_is_the_same_objects_byte_for_byte(site, pacs):
    site.score(studies.head(True, **SMALL))
    deliver(site)
    first = list(map(studies.encoded, pacs.objects))
    site.client().post(f"/api/v1/admin/outbox/{site.alerts()[0].id}/replay")
    site.wait(minutes=1)
    deliver(site)
    assert list(map(studies.encoded, pacs.objects)) == first * 2


def test_a_dismissal_goes_after_the_bleeds_images_were_sent_again_as_contrast(site, pacs):
    images = studies.head(True, **SMALL)
    first = site.score(images).study_instance_uid
    deliver(site)
    site.score(studies.tagged(images, ContrastBolusAgent="IOHEXOL"))
    dismiss(site, first)
    site.score(studies.head(True, **SMALL))
    deliver(site)
    assert outcomes(site) == [("sent", None)] * 3
    assert titles(pacs.of("SR")) == ["suspected bleed", "dismissed", "suspected bleed"]


def test_the_report_goes_even_if_the_images_have_been_lost(site, pacs, assert_valid):
    site.score(studies.head(True, **SMALL))
    for path in site.spool.root.rglob("*.dcm"):
        path.unlink()
    deliver(site)
    assert titles(pacs.objects) == ["suspected bleed"]
    assert_valid(pacs.objects)


def test_a_correction_rejects_the_wrong_patients_objects_and_sends_no_pixels_under_them(
    site, pacs, assert_valid
):
    images = studies.head(True, PatientID="WRONG", **SMALL)
    site.score(images)
    deliver(site)
    wrong, pacs.objects = pacs.objects, []
    site.score(studies.tagged(images, PatientID="RIGHT"))
    deliver(site)
    note, report = (result for result in pacs.objects if result.PatientID == "WRONG")
    assert_valid([note, report])
    assert note.ConceptNameCodeSequence[0].CodeMeaning == "Rejected for Patient Safety Reasons"
    assert set(values(note, "ReferencedSOPInstanceUID")) == {o.SOPInstanceUID for o in wrong}
    assert titles([report]) == ["withdrawn, wrong patient"]
    assert values(report, "ReferencedSOPInstanceUID") == [wrong[-1].SOPInstanceUID]
    assert titles(o for o in pacs.objects if o.PatientID == "RIGHT") == titles(wrong)


def test_one_patients_pictures_never_go_under_another_who_came_with_the_same_uids(site, pacs):
    bleed = studies.head(True, PatientID="A", **SMALL)
    normal = studies.tagged(bleed, PatientID="B")
    for image, other in zip(normal, studies.head(seed=1, **SMALL), strict=True):
        image.PixelData = other.PixelData
    site.score(bleed)
    site.score(normal)
    deliver(site)
    assert pacs.of("OT")
    assert {result.PatientID for result in pacs.objects} == {"A"}


def test_short_results_go_only_when_asked_for_and_claim_no_bleed(open_site, pacs, assert_valid):
    quiet = open_site(pacs_destinations=pacs.address)
    quiet.score(studies.head(**SMALL))
    deliver(quiet)
    assert pacs.objects == []
    site = open_site(pacs_destinations=pacs.address, pacs_all_results=True)
    site.wait(minutes=1)
    site.score(studies.head(**SMALL))
    partial = site.score(studies.head(**SMALL)[:6])
    site.score(studies.head(Modality="MR", SOPClassUID=uid.MRImageStorage, **SMALL))
    deliver(site)
    assert titles(pacs.objects) == ["no bleed found", "not assessed"]
    assert_valid(pacs.objects)
    assert partial.triage.explanation in values(pacs.objects[1], "TextValue")
    assert not any("1386000" in values(result, "CodeValue") for result in pacs.objects)


@pytest.mark.parametrize("was_reported", [False, True])
def test_a_negative_result_is_replaced_when_later_images_show_a_bleed(
    open_site, pacs, was_reported
):
    site = open_site(pacs_destinations=pacs.address, pacs_all_results=True)
    normal = studies.head(**SMALL)
    study_uid = site.score(normal).study_instance_uid
    deliver(site)
    site.score(studies.as_new_series(studies.head(True, **SMALL), normal, AcquisitionNumber=2))
    if was_reported:
        site.post(study_uid, "report", ich=True)
    deliver(site)
    negative, positive = pacs.of("SR")
    assert titles([negative, positive]) == ["no bleed found", "suspected bleed"]
    (predecessor,) = positive.PredecessorDocumentsSequence
    assert values(predecessor, "ReferencedSOPInstanceUID") == [negative.SOPInstanceUID]


def test_objects_from_part_of_a_head_are_brought_up_to_date_once(site, pacs):
    images = studies.head(True, radius_mm=22, **SMALL)
    through_the_bleed = [i for i in images if i.ImagePositionPatient[2] <= studies.LEFT_BLEED[2]]
    for sent in (through_the_bleed, images, studies.tagged(images, StudyID="AGAIN")):
        study = site.score(sent)
        deliver(site)
    assert titles(pacs.of("SR")) == ["suspected bleed"] * 2
    assert study.triage.finding.volume_ml in values(pacs.of("SR")[1], "NumericValue")


@pytest.mark.parametrize("mode", ["blinded_mode", "shadow_mode"])
def test_a_pacs_gets_nothing_in_blinded_or_shadow_mode(open_site, pacs, mode):
    site = open_site(pacs_destinations=pacs.address, pacs_all_results=True, **{mode: True})
    site.add("positive")
    site.add("negative")
    assert site.alerts() == []


def test_the_child_process_that_serves_a_pacs_is_replaced_if_it_dies(site, pacs):
    others = set(multiprocessing.active_children())
    (courier,) = couriers(site.database, site.spool, pacs_apart=True)
    (child,) = set(multiprocessing.active_children()) - others
    child.kill()
    child.join()
    site.score(studies.head(True, **SMALL))
    courier.deliver_due(threading.Event())
    assert outcomes(site) == [("sent", None)]
    recorded = [sop_instance_uid for *_, sop_instance_uid in site.alerts()[0].objects]
    assert recorded == [result.SOPInstanceUID for result in pacs.objects]


def test_objects_go_by_tls_only_to_a_pacs_that_is_trusted(open_site, tmp_path):
    theirs, ours = certificate(tmp_path, "pacs"), certificate(tmp_path, "ichtriage")
    with Archive(tls=server_tls(theirs, client_ca=ours[0])) as pacs:
        settings = {
            "pacs_destinations": f"{pacs.address} tls",
            "outbound_tls_cert": ours[0],
            "outbound_tls_key": ours[1],
        }
        site = open_site(**settings)
        site.score(studies.head(True, **SMALL))
        deliver(site)
        assert "certificate is not trusted" in site.alerts()[0].last_error
        trusting = open_site(outbound_tls_ca=theirs[0], **settings)
        trusting.wait(minutes=1)
        deliver(trusting)
    assert outcomes(trusting) == [("sent", None)]
