"""Indexes images as they arrive, and says when their study is due for scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import bindparam, select

from ichtriage.errors import IchtriageError
from ichtriage.inference.verdict import Status
from ichtriage.worklist import orders, patients
from ichtriage.worklist.database import Lock, Transaction
from ichtriage.worklist.priority import performed_time
from ichtriage.worklist.standing import settle
from ichtriage.worklist.tables import Instance, Study


class StudyTooLargeError(IchtriageError):
    pass


@dataclass(frozen=True)
class StudyHeader:
    description: str
    scanner: str
    stated_time: datetime | None
    is_synthetic: bool


@dataclass(frozen=True)
class Arrival:
    study_instance_uid: str
    series_instance_uid: str
    sop_instance_uid: str
    patient_id: str
    patient_name: str
    accession_number: str
    is_stat: bool
    sha256: str
    study_header: Callable[[], StudyHeader]
    """Read only for a study's first image."""


@dataclass(frozen=True)
class Indexed:
    study_id: int
    is_kept: bool
    """False when the very same image is stored already."""
    silence: timedelta | None = None
    """How long since the study's last image; None for its first."""


_STUDY = select(Study).where(Study.study_instance_uid == bindparam("uid")).with_for_update()
_TWIN = select(Instance).where(
    Instance.study_id == bindparam("study_id"),
    Instance.sop_instance_uid == bindparam("sop"),
    Instance.series_instance_uid == bindparam("series"),
    Instance.retired_at.is_(None),
)


def index_image(tx: Transaction, arrival: Arrival, spool_key: str) -> Indexed:
    study = tx.session.scalar(_STUDY, {"uid": arrival.study_instance_uid}) or _open(tx, arrival)
    if arrival.is_stat and not study.stat_by_dicom:
        study.stat_by_dicom = True
        tx.audit(study, "ordered", priority="stat", source="dicom")
        settle(tx, study)
    identity = {"sop": arrival.sop_instance_uid, "series": arrival.series_instance_uid}
    twin = tx.session.scalar(_TWIN, {"study_id": study.id, **identity})
    silence = tx.now - study.last_image_at if study.image_count else None
    if twin is not None and twin.sha256 == arrival.sha256:
        if twin.spool_key is not None:
            return Indexed(study.id, is_kept=False)
        twin.spool_key, study.purged_at, study.last_image_at = spool_key, None, tx.now
        # Purged images that come back complete a study that lacked them, and change no other.
        if study.status not in (Status.POSITIVE, Status.NEGATIVE):
            mark_changed(tx, study)
        return Indexed(study.id, True, silence)

    if twin is not None:
        twin.retired_at = tx.now
        tx.audit(study, "image_replaced", instance_id=twin.id)
    elif study.image_count >= tx.settings.max_images_per_study:
        raise StudyTooLargeError(f"a study may have {tx.settings.max_images_per_study} images")
    else:
        study.image_count += 1
    instance = Instance(
        study_id=study.id,
        series_instance_uid=arrival.series_instance_uid,
        sop_instance_uid=arrival.sop_instance_uid,
        patient_id=arrival.patient_id,
        patient_name=arrival.patient_name,
        accession_number=arrival.accession_number,
        sha256=arrival.sha256,
        spool_key=spool_key,
        received_at=tx.now,
    )
    tx.session.add(instance)
    patients.reconcile(tx, study, instance, twin)
    study.purged_at, study.last_image_at = None, tx.now
    mark_changed(tx, study)
    return Indexed(study.id, True, silence)


def _open(tx: Transaction, arrival: Arrival) -> Study:
    # The lock also settles two listeners that each have a study's first image.
    tx.lock(Lock.ORDERS)
    if study := tx.session.scalar(_STUDY, {"uid": arrival.study_instance_uid}):
        return study
    header = arrival.study_header()
    performed_at, is_prior = performed_time(header.stated_time, tx.now)
    study = Study(
        study_instance_uid=arrival.study_instance_uid,
        accession_number=arrival.accession_number,
        patient_id=patients.present_id(tx, arrival.patient_id),
        patient_name=arrival.patient_name,
        image_patient_id=arrival.patient_id,
        description=header.description,
        scanner=header.scanner,
        is_synthetic=header.is_synthetic,
        is_prior=is_prior,
        performed_at=performed_at,
        received_at=tx.now,
        last_image_at=tx.now,
        status=Status.PENDING,
    )
    tx.session.add(study)
    tx.session.flush()
    tx.audit(study, "received")
    patients.note_previous_bleed(tx, study)
    orders.match(tx, study)
    settle(tx, study)
    return study


def mark_changed(tx: Transaction, study: Study) -> None:
    """Raise the revision: no verdict that read the study before this is its last."""
    study.revision += 1
    study.attempts = 0
    if not study.is_urgent:
        study.due_at = tx.now + tx.settings.quiet
    # A negative cannot speak for images that it has not seen. A positive stands.
    if study.status not in (Status.POSITIVE, Status.PENDING):
        study.status, study.reason, study.score, study.triage = Status.PENDING, None, None, None
        tx.audit(study, "images_changed")


def hurry(tx: Transaction, study_id: int, delay: timedelta) -> None:
    """Score a study before its quiet time is up. Another image cancels any delay but none."""
    study = tx.session.get(Study, study_id, with_for_update=True)
    if study is not None and study.due_at is not None:
        study.due_at = min(study.due_at, tx.now + delay)
        study.is_urgent = study.is_urgent or not delay
