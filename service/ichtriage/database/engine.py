"""Connections and transactions, on SQLite and on Postgres."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Executable,
    create_engine,
    event,
    exc,
    func,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from ichtriage.actions import Action
from ichtriage.database.direct import DirectTransaction
from ichtriage.database.tables.base import Base
from ichtriage.database.tables.operations import Counter
from ichtriage.database.tables.studies import AuditEvent, Study
from ichtriage.errors import IchtriageError
from ichtriage.settings import Settings

Clock = Callable[[], datetime]
SYSTEM = "ichtriage"
BUSY_TIMEOUT_S = 20
# Postgres ends the transaction of a frozen process before those who wait for its locks give up.
# These are set in each transaction, since PgBouncer keeps no setting from one to the next.
_TIMEOUTS = text(
    "SET LOCAL idle_in_transaction_session_timeout = '4s';"
    "SET LOCAL lock_timeout = '10s';"
    "SET LOCAL statement_timeout = '60s'"
)
# Errors that speak of the server or the disk. Any other, such as a wrong column, is a bug of ours.
_SQLITE_OUTAGES = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_NOMEM),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM),
    *(sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB),
)
# The starts of SQLSTATE codes: connection, read-only, idle timeout, sign-in, no such database,
# deadlock, resources, lock timeout, shutdown or statement timeout, and disk.
_POSTGRES_OUTAGES = ("08", "25006", "25P03", "28", "3D", "40", "53", "55P03", "57", "58")


class DatabaseUnavailableError(IchtriageError):
    pass


class Lock(IntEnum):
    """Postgres advisory locks. Take `ORDERS` before any study's row; `AUDIT` comes last."""

    MIGRATION = 0x1C40
    ORDERS = 0x1C41
    AUDIT = 0x1C42


@dataclass
class Transaction:
    session: Session
    settings: Settings
    now: datetime
    actor: str = SYSTEM
    events: list[AuditEvent] = field(default_factory=list)
    counts: dict[tuple[str, str], float] = field(default_factory=dict)
    alerted: set[str] = field(default_factory=set)
    """The destinations for which it has queued an alert."""

    @property
    def is_postgres(self) -> bool:
        return self.session.get_bind().dialect.name == "postgresql"

    def audit(self, study: Study | None, action: Action, **facts: Any) -> None:
        """Record an event. `facts` must hold no patient details."""
        study_id = study.id if study else None
        self.events.append(
            AuditEvent(at=self.now, study_id=study_id, actor=self.actor, action=action, facts=facts)
        )

    def count(self, name: str, label: str, amount: float = 1) -> None:
        self.counts[name, label] = self.counts.get((name, label), 0) + amount

    def write_shared_rows(self) -> None:
        """Rows that every transaction wants are written last, so that none deadlocks on them."""
        if not (self.events or self.counts):
            return
        self.session.flush()
        # Held until the commit, so that no reader of the change feed sees a later id first.
        self.lock(Lock.AUDIT)
        self.session.add_all(self.events)
        if self.counts:
            # One statement, since no timeout ends a process that freezes within a batch of them.
            insert = self.upsert(Counter).values(
                [{"name": n, "label": label, "value": v} for (n, label), v in self.counts.items()]
            )
            add = {"value": Counter.value + insert.excluded.value}
            self.session.connection().execute(
                insert.on_conflict_do_update(index_elements=["name", "label"], set_=add)
            )

    def lock(self, lock: Lock) -> None:
        # SQLite has one writer at a time already.
        if self.is_postgres:
            self.session.execute(select(func.pg_advisory_xact_lock(int(lock))))

    def rows(self, query: Executable, **values: Any) -> Sequence[Any]:
        """For queries that are built once and run often: it bypasses the ORM."""
        return self.session.connection().execute(query, values).all()

    def change(self, statement: Executable, **values: Any) -> int:
        """Like `rows`, for a statement that writes. Returns how many rows it changed."""
        return self.session.connection().execute(statement, values).rowcount

    def upsert(self, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
        return postgresql.insert(table) if self.is_postgres else sqlite.insert(table)


class Database:
    def __init__(self, settings: Settings, clock: Clock = lambda: datetime.now(UTC)) -> None:
        self.settings, self.clock = settings, clock
        self.engine = _engine(settings)
        self.after_commit: list[Callable[[Transaction], None]] = []
        self._writer = self.engine.execution_options(writes=True)
        # A read sees one snapshot on Postgres too, as it does on SQLite.
        snapshot = {"isolation_level": "REPEATABLE READ"} if self.is_postgres else {}
        self._reader = self.engine.execution_options(**snapshot)

    @property
    def is_postgres(self) -> bool:
        return self.engine.dialect.name == "postgresql"

    @property
    def name(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    def close(self) -> None:
        self.engine.dispose()

    def flush_log(self) -> None:
        """Empty SQLite's write-ahead log, which still holds the pages of deleted rows."""
        if not self.is_postgres:
            with closing(self.engine.raw_connection()) as connection:
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._reaching(), Session(self._reader) as session:
            yield Transaction(session, self.settings, self.clock())

    @contextmanager
    def write(self, actor: str = SYSTEM) -> Iterator[Transaction]:
        """Commits on leaving. Keep inference and network calls out of it."""
        with self._reaching(), Session(self._writer, expire_on_commit=False) as session:
            connection = session.connection()
            if self.is_postgres:
                connection.execute(_TIMEOUTS)
            transaction = Transaction(session, self.settings, self.clock(), actor)
            yield transaction
            transaction.write_shared_rows()
            session.commit()
        for listener in self.after_commit:
            listener(transaction)

    @contextmanager
    def write_directly(self) -> Iterator[DirectTransaction]:
        """Commits on leaving. Its statements raise the driver's own errors, and must not wait."""
        with self._reaching(), closing(self.engine.raw_connection()) as connection:
            driver: Any = connection.driver_connection
            if self.is_postgres:
                driver.autocommit = True
            else:
                driver.execute("BEGIN IMMEDIATE")
            try:
                yield DirectTransaction(
                    connection, self.engine.dialect, self.settings, self.clock()
                )
                connection.commit()
                if self.is_postgres:
                    driver.autocommit = False
            except BaseException:
                connection.invalidate()
                raise

    @contextmanager
    def migration(self) -> Iterator[Transaction]:
        """A transaction that may take as long as it needs, and may rebuild tables."""
        with self._reaching(), Session(self._writer.execution_options(migrates=True)) as session:
            try:
                transaction = Transaction(session, self.settings, self.clock())
                transaction.lock(Lock.MIGRATION)
                yield transaction
                session.commit()
            finally:
                session.close()
                self.engine.dispose()  # Its SQLite connection no longer checks foreign keys.

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if not _is_outage(error):
                raise
            # Unlike other errors, these never quote a row.
            cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
            raise DatabaseUnavailableError(
                f"cannot use the database {self.name}: {cause}"
            ) from None


def _is_outage(error: exc.DBAPIError | exc.TimeoutError) -> bool:
    if isinstance(error, exc.TimeoutError) or error.connection_invalidated:
        return True
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _SQLITE_OUTAGES
    if sqlstate := getattr(error.orig, "sqlstate", None):
        return str(sqlstate).startswith(_POSTGRES_OUTAGES)
    return isinstance(error, exc.OperationalError)  # The server gave no answer.


def url_of(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.absolute() / "ichtriage.db"))
    try:
        return make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise IchtriageError("ICHTRIAGE_DATABASE_URL is not a database URL") from None


def _engine(settings: Settings) -> Engine:
    url = url_of(settings)
    if settings.database_url is None:
        settings.make_data_dir()
    if url.get_backend_name() in ("postgres", "postgresql"):
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            pool_timeout=BUSY_TIMEOUT_S,
            connect_args={
                "connect_timeout": 5,
                "tcp_user_timeout": 1000 * BUSY_TIMEOUT_S,
            },
        )
        event.listen(engine, "connect", _configure_postgres)
        return engine
    if url.get_backend_name() != "sqlite":
        raise IchtriageError("ICHTRIAGE_DATABASE_URL must start with postgresql://")
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": BUSY_TIMEOUT_S})
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "begin", _begin_sqlite)
    return engine


def _configure_postgres(connection: Any, _record: object) -> None:
    # Behind PgBouncer, a prepared statement may be on another server connection. It gives itself
    # away by a made-up process ID. Preparing spares the planning of each image's statements.
    (process_id,) = connection.execute("SELECT pg_backend_pid()").fetchone()
    connection.rollback()
    if process_id != connection.info.backend_pid:
        connection.prepare_threshold = None


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("migrates"):
        # SQLite alters a table by replacing it, which would delete the rows that refer to it.
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")
