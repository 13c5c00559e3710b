"""Alerts that waited in version 0.2.0's database are delivered after the upgrade."""

import sqlite3
import tarfile
from contextlib import closing

from sqlalchemy import update

from ichtriage.database import schema
from ichtriage.database.engine import Database
from ichtriage.database.tables.outbox import Alert
from ichtriage.settings import Settings
from ichtriage.worklist import ranking
from tests.integration.test_upgrade import RELEASED, upgraded  # noqa: F401
from tests.rig.alerts import deliver
from tests.rig.peers import Ris


def test_each_waiting_bleed_goes_once_under_its_old_id_and_its_own_patient(upgraded, open_site):  # noqa: F811
    old, before = upgraded
    with Ris() as ris:
        site = open_site(hl7_destinations=ris.address)
        site.now = old.now
        with site.database.write() as tx:
            tx.change(update(Alert).values(destination=f"hl7:{ris.address}"))
            ranking.settle_open(tx)
        deliver(site)
    segments = [[line.split("|") for line in message.split("\r")] for message in ris.received]
    ids = {pid[3].partition("^")[0]: msh[9] for msh, pid, *_ in segments}
    assert len(ids) == len(ris.received)
    assert set(ids) == {before["studies"]["bleed"]["patient_id"], "RIGHT", "SECOND"}
    assert set(ids.values()) <= set(before["alerts"])
    assert all("SUSPECTED" in message for message in ris.received)
    assert not any(alert.due_at for alert in site.alerts())


def test_what_a_pacs_was_sent_is_remembered_even_if_a_replay_had_marked_it_stale(tmp_path):
    with tarfile.open(RELEASED / "sqlite.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "data/ichtriage.db")) as old:
        old.executescript("""
            UPDATE outbox SET destination = 'pacs:P@pacs:104', message_id = 'm', attempts = 1,
                state = 'stale', due_at = NULL WHERE id = 1;
            INSERT INTO audit (at, study_id, actor, action, facts)
                SELECT created_at, study_id, 'ichtriage', 'alert_sent', '{"alert_id": 1}'
                FROM outbox WHERE id = 1;
        """)
    with closing(Database(Settings(data_dir=tmp_path / "data"))) as database:
        schema.migrate(database)
        with database.read() as tx:
            alert = tx.session.get_one(Alert, 1)
    assert alert.state == "sent"
    assert alert.sent_at == alert.created_at
    # The UIDs that version 0.2.0 gave the report and the picture of an alert with this id.
    assert [sop_instance_uid for *_, sop_instance_uid in alert.objects] == [
        "2.25.14471678983451711716201712955017233773",
        "2.25.54621390059994748440915889643864006459",
    ]
