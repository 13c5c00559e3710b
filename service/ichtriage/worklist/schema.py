"""Brings a database to the schema of this version, and refuses one from a later version."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from ichtriage.errors import IchtriageError
from ichtriage.resources import shipped
from ichtriage.worklist.database import Database, Lock, Transaction


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    return config


def _revision(tx: Transaction) -> str | None:
    return MigrationContext.configure(tx.session.connection()).get_current_revision()


def _is_current(tx: Transaction) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config())
    found = _revision(tx)
    if found is not None and found not in {script.revision for script in scripts.walk_revisions()}:
        raise IchtriageError(
            f"the database has schema {found}, from a newer version of ichtriage; "
            "upgrade ichtriage, or restore the backup made before the upgrade"
        )
    return found == scripts.get_current_head()


def migrate(database: Database) -> None:
    with database.write() as tx:
        tx.lock(Lock.MIGRATION)
        if not _is_current(tx):
            config = alembic_config()
            config.attributes["connection"] = tx.session.connection()
            command.upgrade(config, "head")


def prepare(database: Database) -> None:
    """Set up an empty database. Only `serve` and `migrate` change one that is in use."""
    with database.read() as tx:
        if _is_current(tx):
            return
        if _revision(tx) is not None:
            raise IchtriageError("the database schema is out of date; run `ichtriage migrate`")
    migrate(database)
