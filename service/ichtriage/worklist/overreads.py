"""Second, blind readings. Each waiting study is held for one over-reader at a time."""

from datetime import timedelta

from sqlalchemy import Select, or_, select

from ichtriage.actions import Action
from ichtriage.database.engine import Transaction
from ichtriage.database.tables.studies import Study
from ichtriage.errors import ConflictError, NotFoundError
from ichtriage.worklist.ranking import settle

# An open page renews its hold far sooner, even in a tab that the browser has slowed down.
HOLD = timedelta(minutes=3)


def open_to(tx: Transaction, reader: str) -> Select[Study]:
    """The waiting studies that nobody else holds: the reader's own, and then the oldest."""
    is_free = or_(Study.overread_hold_lapses_at.is_(None), Study.overread_hold_lapses_at <= tx.now)
    return (
        select(Study)
        .where(Study.overread_asked_at.is_not(None), is_free | (Study.overread_by == reader))
        .order_by(is_free, Study.overread_asked_at, Study.id)
    )


def waiting(tx: Transaction, overread_id: int, *, lock: bool) -> Study:
    study = tx.session.get(Study, overread_id, with_for_update=lock or None)
    if study is None or study.overread_asked_at is None:
        raise NotFoundError("no study with this id is waiting for an over-read")
    return study


def _hold(tx: Transaction, study: Study) -> None:
    study.overread_by, study.overread_hold_lapses_at = tx.actor, tx.now + HOLD


def take(tx: Transaction) -> Study | None:
    """Hold the next study for the actor, or renew the hold on the one that they have."""
    first = open_to(tx, tx.actor).limit(1)
    # Their own is worth a wait. If its lock were skipped, the page would change as they read.
    study = tx.session.scalar(first.where(Study.overread_by == tx.actor).with_for_update())
    study = study or tx.session.scalar(first.with_for_update(skip_locked=True))
    if study:
        _hold(tx, study)
    return study


def answer(tx: Transaction, overread_id: int, ich: bool | None) -> None:
    study = waiting(tx, overread_id, lock=True)
    if tx.session.scalar(open_to(tx, tx.actor).where(Study.id == study.id)) is None:
        raise ConflictError("another over-reader has this study")
    study.overread_at, study.overread_ich, study.overread_by = tx.now, ich, tx.actor
    study.overread_asked_at = study.overread_hold_lapses_at = None
    tx.audit(study, Action.OVERREAD)
    settle(tx, study)


def undo(tx: Transaction, overread_id: int) -> None:
    """Take the actor's answer back. The study is theirs again, in place of any other."""
    study = tx.session.get(Study, overread_id, with_for_update=True)
    if study is None or study.overread_at is None or study.overread_by != tx.actor:
        raise NotFoundError("you have given no over-read with this id")
    theirs = open_to(tx, tx.actor).where(Study.overread_by == tx.actor)
    for other in tx.session.scalars(theirs.with_for_update(skip_locked=True)):
        other.overread_by = other.overread_hold_lapses_at = None
    study.overread_at = study.overread_ich = None
    study.missed_bleed_at = study.missed_bleed_acknowledged_at = None
    _hold(tx, study)
    tx.audit(study, Action.OVERREAD_UNDONE)
    settle(tx, study)
