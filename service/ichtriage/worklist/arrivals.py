"""Indexes images as they arrive, each in the study of its own patient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Insert, bindparam, insert, or_, select, update
from sqlalchemy.orm import aliased

from ichtriage.actions import Action
from ichtriage.database.direct import DirectTransaction
from ichtriage.database.engine import Lock, Transaction
from ichtriage.database.tables.base import new_stamp
from ichtriage.database.tables.studies import Instance, Request, Study
from ichtriage.errors import IchtriageError
from ichtriage.patient import Patient
from ichtriage.priority import CLOCK_SKEW, Priority, performed_time
from ichtriage.scheduling import schedule
from ichtriage.verdict import Status
from ichtriage.worklist import conflicts, lookup, orders, patients, previous_bleeds, rescoring
from ichtriage.worklist.ranking import settle

MAX_REQUESTS = 50


class StudyTooLargeError(IchtriageError):
    pass


@dataclass(frozen=True)
class StudyHeader:
    """What an image says about its study as a whole."""

    description: str
    requests: Sequence[Request]
    site: str
    scanner: str
    patient_age_years: int | None
    patient_location: str
    stated_times: Sequence[datetime]
    """Of the study, the series and the acquisition."""
    taken_at: datetime | None
    is_synthetic: bool


@dataclass(frozen=True)
class Arrival:
    study_instance_uid: str
    series_instance_uid: str
    sop_instance_uid: str
    patient: Patient
    accession_number: str
    is_stat: bool
    taken_at: datetime | None
    """By its acquisition's or its series' own time."""
    is_cut_short: bool
    study_header: Callable[[], StudyHeader]
    """It is read only by `index_image`."""

    @property
    def series(self) -> tuple[object, ...]:
        """All that the images of one series have in common."""
        uids = self.study_instance_uid, self.series_instance_uid
        return *uids, self.patient, self.accession_number, self.is_stat


@dataclass(frozen=True)
class Stored:
    spool_key: str
    sha256: str


@dataclass(frozen=True)
class Indexed:
    study_id: int
    is_kept: bool
    """False when this image, or a better copy of it, is stored already."""
    silence: timedelta | None = None
    """How long since the study's last image; None for its first."""


_TWIN = select(Instance).where(
    Instance.study_id == bindparam("study_id"),
    Instance.sop_instance_uid == bindparam("sop_instance_uid"),
    Instance.series_instance_uid == bindparam("series_instance_uid"),
    Instance.retired_at.is_(None),
)
_COLUMNS = [c for c in Instance.__table__.columns if c.name not in ("id", "retired_at")]
_ROW = select(*(bindparam(c.name, type_=c.type) for c in _COLUMNS))
_ADD = insert(Instance).from_select(_COLUMNS, _ROW)
_COUNT_IN = (
    update(Study)
    .where(Study.id == bindparam("study"), Study.image_count < bindparam("max_images"))
    .values(image_count=Study.image_count + 1, purged_at=None, last_image_at=bindparam("now"))
    .values(stamp=bindparam("new_stamp"))
)
_COUNT_IN_IF_NOTHING_ELSE_IS_DUE = _COUNT_IN.where(
    or_(*(Study.status == status.value for status in rescoring.OUTLAST_NEW_IMAGES)),
    Study.superseded_at.is_(None),
    ~Study.patient_conflict,
    ~_TWIN.exists(),
)


def _in_one_statement() -> Insert:
    """For Postgres, where an image's trips to the server otherwise take a sixth of its time."""
    # A statement cannot see a twin that was committed after it began, but it can see that the
    # study has changed since. Then, or if the study is locked, it does nothing.
    at_start, latest = aliased(Study), aliased(Study)
    stamp = select(at_start.stamp).where(at_start.id == bindparam("study")).scalar_subquery()
    unchanged = select(latest.id).where(latest.id == bindparam("study"), latest.stamp == stamp)
    count_in = _COUNT_IN_IF_NOTHING_ELSE_IS_DUE.where(
        unchanged.with_for_update(skip_locked=True).exists()
    )
    counted = count_in.returning(Study.id).cte()
    noted = schedule.IMAGES_CHANGED.where(select(counted).exists()).cte()
    return insert(Instance).from_select(_COLUMNS, _ROW.select_from(counted)).add_cte(noted)


_INDEX_NEXT_AT_ONCE = _in_one_statement()


def _values(
    tx: Transaction | DirectTransaction, study_id: int, arrival: Arrival, stored: Stored
) -> dict[str, Any]:
    """Of all the statements above."""
    return {
        "study": study_id,
        "max_images": tx.settings.max_images_per_study,
        "now": tx.now,
        "quiet_at": tx.now + tx.settings.quiet,
        "new_stamp": new_stamp(),
        "study_id": study_id,
        "series_instance_uid": arrival.series_instance_uid,
        "sop_instance_uid": arrival.sop_instance_uid,
        "patient_id": arrival.patient.id,
        "patient_name": arrival.patient.name,
        "accession_number": arrival.accession_number,
        "sha256": stored.sha256,
        "spool_key": stored.spool_key,
        "taken_at": _unless_future(arrival.taken_at, tx.now),
        "received_at": tx.now,
    }


def _unless_future(moment: datetime | None, now: datetime) -> datetime | None:
    return moment if moment and moment <= now + CLOCK_SKEW else None


def index_next(tx: DirectTransaction, study_id: int, arrival: Arrival, stored: Stored) -> bool:
    """Index one more image of a series whose first has been through `index_image`.

    False, with nothing changed, if there is more to it than that. Nearly every image comes
    this way, which loads no row: through `index_image` alone, ingest was 19% slower.
    """
    values = _values(tx, study_id, arrival, stored)
    if tx.is_postgres:
        return bool(tx.change(_INDEX_NEXT_AT_ONCE, **values))
    if is_counted := bool(tx.change(_COUNT_IN_IF_NOTHING_ELSE_IS_DUE, **values)):
        tx.change(_ADD, **values)
        tx.change(schedule.IMAGES_CHANGED, **values)
    return is_counted


def index_image(tx: Transaction, arrival: Arrival, stored: Stored) -> Indexed:
    """Index any image: a study's first, a repeat, a replacement, or another patient's."""
    # The lock also settles two listeners that each have a study's first image.
    tx.lock(Lock.ORDERS)
    patient = patients.present(tx, arrival.patient)
    studies = lookup.entries(tx, arrival.study_instance_uid, lock=True)
    theirs = [study for study in studies if study.patient.may_share_a_study_with(patient)]
    study = max(
        theirs, key=lambda s: (s.patient.is_same_person(patient), s.id), default=None
    ) or _open(tx, arrival, patient)
    for other in studies:
        if other is not study:
            # These may be the rest of a correction, after which it has nothing left to score.
            schedule.put_off(tx, other)
    if arrival.is_stat and not study.stat_by_dicom:
        study.stat_by_dicom = True
        tx.audit(study, Action.ORDERED, priority=Priority.STAT, source="dicom")
        settle(tx, study)

    values = _values(tx, study.id, arrival, stored)
    twin = tx.session.scalar(_TWIN, values)
    silence = tx.now - study.last_image_at if study.image_count else None
    is_repeat = twin and twin.sha256 == stored.sha256 and not _was_refiled(tx, twin, studies)
    if twin is not None and (is_repeat or arrival.is_cut_short):
        if twin.spool_key is not None or twin.sha256 != stored.sha256:
            return Indexed(study.id, is_kept=False)
        twin.spool_key, study.purged_at, study.last_image_at = stored.spool_key, None, tx.now
        # Purged images that come back complete a study that lacked them, and change no other.
        if study.status not in (Status.POSITIVE, Status.NEGATIVE):
            rescoring.mark_changed(tx, study)
        return Indexed(study.id, True, silence)

    if twin is not None:
        twin.retired_at, study.image_count = tx.now, study.image_count - 1
        tx.audit(study, Action.IMAGE_REPLACED, instance_id=twin.id)
    if study.image_count or twin:
        _revise(tx, study, arrival, patient, twin)
    tx.session.flush()
    counting = {name: values[name] for name in ("study", "max_images", "now", "new_stamp")}
    if not tx.change(_COUNT_IN, **counting):
        raise StudyTooLargeError(f"a study may have {tx.settings.max_images_per_study} images")
    tx.change(_ADD, **values)
    tx.session.refresh(study)
    rescoring.mark_changed(tx, study)
    return Indexed(study.id, True, silence)


def _was_refiled(tx: Transaction, image: Instance, studies: Sequence[Study]) -> bool:
    """It has since come under another patient, so to send it again is to correct that back."""
    others = [study.id for study in studies if study.id != image.study_id]
    later = select(Instance.id).where(
        Instance.study_id.in_(others),
        Instance.sop_instance_uid == image.sop_instance_uid,
        Instance.id > image.id,
        Instance.retired_at.is_(None),
    )
    return bool(others) and tx.session.scalar(later.limit(1)) is not None


def _open(tx: Transaction, arrival: Arrival, patient: Patient) -> Study:
    header = arrival.study_header()
    performed_at, is_prior = performed_time(header.stated_times, tx.now)
    study = Study(
        study_instance_uid=arrival.study_instance_uid,
        accession_number=arrival.accession_number,
        requests=list(header.requests),
        patient=patient,
        patient_age_years=header.patient_age_years,
        patient_location=header.patient_location,
        description=header.description,
        site=header.site,
        scanner=header.scanner,
        is_synthetic=header.is_synthetic,
        is_prior=is_prior,
        performed_at=performed_at,
        taken_at=_unless_future(header.taken_at, tx.now),
        received_at=tx.now,
        last_image_at=tx.now,
    )
    tx.session.add(study)
    tx.session.flush()
    schedule.enter(tx, study)
    tx.audit(study, Action.RECEIVED)
    _link(tx, study)
    return study


def _link(tx: Transaction, study: Study) -> None:
    """Join a study to all that is known of its UID, its patient and its orders."""
    conflicts.review(tx, study.study_instance_uid)
    previous_bleeds.note(tx, study)
    orders.match(tx, study)
    settle(tx, study)


def _revise(
    tx: Transaction, study: Study, arrival: Arrival, patient: Patient, replaced: Instance | None
) -> None:
    """Take in what a later image adds to its study's details, or corrects in them."""
    header = arrival.study_header()
    before = study.patient, study.accession_number, study.requests
    study.patient = study.patient.completed_by(patient)
    study.accession_number = study.accession_number or arrival.accession_number
    requests = study.requests
    # A copy that is merely sent again, with its old name, does not undo what the RIS has said.
    if replaced and patient.name and replaced.patient_name != arrival.patient.name:
        study.patient = replace(study.patient, name=patient.name)
    if replaced and arrival.accession_number not in ("", replaced.accession_number):
        requests = [r for r in requests if r.accession_number != replaced.accession_number]
        study.accession_number = arrival.accession_number
    study.requests = [*requests, *(r for r in header.requests if r not in requests)][:MAX_REQUESTS]
    if (study.patient, study.accession_number) != before[:2]:
        tx.audit(study, Action.DETAILS_CORRECTED)
    is_redated = _revise_times(tx, study, header, is_replacement=replaced is not None)
    if is_redated or (study.patient, study.accession_number, study.requests) != before:
        _link(tx, study)


def _revise_times(
    tx: Transaction, study: Study, header: StudyHeader, *, is_replacement: bool
) -> bool:
    """A study stops being a prior as soon as any image dates it recently. It never becomes one."""
    performed_at, is_prior = performed_time(header.stated_times, study.received_at)
    taken_at = _unless_future(header.taken_at, tx.now)
    study.taken_at = study.taken_at or taken_at
    if is_prior or not header.stated_times:
        return False
    if not (study.is_prior or (is_replacement and performed_at != study.performed_at)):
        return False
    study.performed_at, study.taken_at, study.is_prior = performed_at, taken_at, False
    tx.audit(study, Action.DATE_CORRECTED)
    return True
