"""Says when each study is due for scoring. The states are explained in `database/tables/work.py`.

Whoever changes a study's work holds the lock on the study's row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import (
    ColumnElement,
    bindparam,
    case,
    delete,
    exists,
    func,
    null,
    or_,
    select,
    update,
)

from ichtriage.database.engine import Transaction
from ichtriage.database.tables.base import UtcTime
from ichtriage.database.tables.studies import Study
from ichtriage.database.tables.work import State, Track, Work

# Under a backlog, small studies may pass a large one, but only for this long an image.
YIELD_PER_IMAGE = timedelta(milliseconds=20)
LOOK_AHEAD = 200

_LIVE = Work.track == Track.LIVE.value
IS_WAITING: ColumnElement[bool] = exists().where(
    Work.study_id == Study.id, _LIVE, Work.due_at.is_not(None)
)
"""In a query on studies: those that await a verdict on their present images."""


def _in_state(*states: State) -> ColumnElement[bool]:
    # Unlike `in_`, this needs no rewriting of the statement each time that it runs.
    return or_(*(Work.state == state.value for state in states))


IMAGES_CHANGED = (
    update(Work)
    .where(Work.study_id == bindparam("study"), _LIVE)
    .values(
        revision=Work.revision + 1,
        attempts=0,
        held=null(),
        state=case((_in_state(State.HELD, State.DONE), State.ARRIVING.value), else_=Work.state),
        due_at=case(
            (_in_state(State.READY, State.SCORING_THEN_READY), Work.due_at),
            else_=bindparam("quiet_at", type_=UtcTime),
        ),
    )
)


def work_of(tx: Transaction, study_id: int, track: Track = Track.LIVE) -> Work | None:
    return tx.session.get(Work, (study_id, track), populate_existing=True)


def enter(tx: Transaction, study: Study) -> None:
    """Add a new study, which has no images yet."""
    tx.session.add(Work(study_id=study.id, track=Track.LIVE, state=State.DONE))
    tx.session.flush()


def images_changed(tx: Transaction, study_id: int) -> None:
    """Raise the revision, so that no verdict that read the study before now is its last."""
    tx.change(IMAGES_CHANGED, study=study_id, quiet_at=tx.now + tx.settings.quiet)


def hurry(tx: Transaction, study_id: int, delay: timedelta = timedelta(0)) -> None:
    """Score a study before its quiet time is up.

    With a delay, the next image puts scoring off again. Without one, nothing does.
    """
    tx.session.execute(select(Study.id).where(Study.id == study_id).with_for_update())
    work = work_of(tx, study_id)
    if work is None or work.due_at is None or work.state == State.HELD:
        return
    work.due_at = min(work.due_at, tx.now + delay)
    if not delay:
        is_leased = work.state in (State.SCORING, State.SCORING_THEN_READY)
        work.state = State.SCORING_THEN_READY if is_leased else State.READY


def put_off(tx: Transaction, study: Study) -> None:
    """Start the quiet time again, if that is all that the study waits for."""
    work = work_of(tx, study.id)
    if work is not None and work.state == State.ARRIVING:
        work.due_at = tx.now + tx.settings.quiet


def cancel(tx: Transaction, study: Study, *tracks: Track) -> None:
    """Drop this work. A worker that is doing it loses its lease."""
    tx.session.execute(delete(Work).where(Work.study_id == study.id, Work.track.in_(tracks)))


def pass_to_candidate(tx: Transaction, live: Work) -> None:
    """The live model is done with these images. Any earlier turn of the candidate's is void."""
    fresh = {"attempts": 0, "lease_token": None, "lease_lapses_at": None}
    key = {"study_id": live.study_id, "track": Track.CANDIDATE}
    tx.session.merge(Work(**key, state=State.READY, revision=live.revision, due_at=tx.now, **fresh))


def is_waiting(tx: Transaction, study: Study, track: Track = Track.LIVE) -> bool:
    work = work_of(tx, study.id, track)
    return work is not None and work.state != State.DONE


@dataclass(frozen=True)
class Upcoming:
    study_id: int
    state: str
    due_at: datetime
    attempts: int
    image_count: int

    @property
    def turn(self) -> tuple[bool, datetime]:
        """The lowest goes first. A study that keeps killing workers waits for all the others."""
        return self.attempts > 1, self.due_at + self.image_count * YIELD_PER_IMAGE


_UPCOMING = (
    select(Work.study_id, Work.state, Work.due_at, Work.attempts, Study.image_count)
    .join(Study)
    .where(Work.track == bindparam("track"), Work.due_at.is_not(None))
    .where(Work.lease_lapses_at.is_(None) | (Work.lease_lapses_at <= bindparam("now")))
    .order_by(Work.due_at)
    .limit(LOOK_AHEAD)
)


def upcoming(tx: Transaction, track: Track = Track.LIVE) -> Sequence[Upcoming]:
    """The studies that no worker holds and that are due, or will be, the earliest first."""
    return [Upcoming(*row) for row in tx.rows(_UPCOMING, track=track.value, now=tx.now)]


def next_due(tx: Transaction, track: Track = Track.LIVE) -> int | None:
    """The id of the study whose turn it is, if any is due."""
    due = (row for row in upcoming(tx, track) if row.due_at <= tx.now)
    first = min(due, key=lambda row: row.turn, default=None)
    return first.study_id if first else None


def backlog(tx: Transaction) -> tuple[int, datetime | None]:
    """How many studies wait for a verdict, and the earliest last image among them."""
    waiting = select(func.count(), func.min(Study.last_image_at)).select_from(Work).join(Study)
    count, oldest = tx.session.execute(waiting.where(_LIVE, Work.due_at.is_not(None))).one()
    return count, oldest
