"""Outcomes count what happened, and say what they leave out."""

import csv
import io
import json
from datetime import UTC, date, datetime, timedelta

import pytest
from pydicom.uid import MRImageStorage
from typer.testing import CliRunner

from ichtriage.cli.main import app
from ichtriage.database.tables.studies import CandidateVerdict
from ichtriage.database.tables.work import Track, Work
from ichtriage.outcomes import study_table
from ichtriage.verdict import Triage
from ichtriage.worklist import closing, lookup
from tests.rig import studies
from tests.rig.archives import fetched

OLD, NEW = "a" * 64, "b" * 64
YEAR_MINUTES = 365 * 24 * 60


def add(site, status, ich=None, *, model=OLD, at=None, **tags):
    """A study that the bundle `model` has scored, with a reader's answer if `ich` is given."""
    uid = site.add(status, **tags)
    with site.database.write() as tx:
        study = lookup.lock(tx, uid)
        named = {"model_sha256": model, "model_name": f"bundle-{model[0]}"}
        study.show(study.triage.model_copy(update=named))
        study.performed_at = at or study.performed_at
    if ich is not None:
        site.post(uid, "report", ich=ich).raise_for_status()
    return uid


def add_candidate(site, uid, status, *, model=NEW, revisions_behind=0):
    score = {"positive": 0.8, "negative": 0.2}.get(status)
    with site.database.write() as tx:
        study = lookup.lock(tx, uid)
        verdict = CandidateVerdict(
            study_id=study.id,
            revision=tx.session.get(Work, (study.id, Track.LIVE)).revision - revisions_behind,
            created_at=tx.now,
            triage=Triage(status=status, score=score, model_sha256=model, model_name="tuned"),
            status=status,
            score=score,
            model_sha256=model,
        )
        tx.session.add(verdict)


def outcomes(site, role="viewer", **query):
    return site.client(role).get("/api/v1/outcomes", params=query).raise_for_status().json()


def table(site, **query):
    text = site.client("viewer").get("/api/v1/outcomes.csv", params=query).raise_for_status().text
    return list(csv.DictReader(io.StringIO(text, newline="")))


def rates(figures):
    found = (figures["rates"][name] for name in ("sensitivity", "specificity"))
    return [rate and (rate["value"], rate["n"]) for rate in found]


@pytest.fixture
def command(site, database_settings):
    settings = {"data_dir": site.settings.data_dir, **database_settings}
    runner = CliRunner(env={f"ICHTRIAGE_{name.upper()}": str(v) for name, v in settings.items()})
    return lambda *arguments: runner.invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_each_bundle_and_scanner_has_its_own_figures(site):
    add(site, "negative", True, StationName="ER", minutes_ago=3000)
    add(site, "not_assessed", True, StationName="ER", minutes_ago=3000)
    add(site, "positive", True, model=NEW, StationName="ER")
    add(site, "positive", False, model=NEW, StationName="WARD")
    add(site, "negative", False, model=NEW, StationName="ER")
    add(site, "not_assessed", False, model=NEW, StationName="WARD")
    add(site, "positive", model=NEW, StationName="ER")

    found = outcomes(site)

    new, old = found["by_model"]
    assert new["model"] == {"sha256": NEW, "name": "bundle-b"}
    assert rates(old) == [(0, 2), None]
    assert rates(new) == [(1, 1), (0.5, 2)]
    assert list(map(rates, new["by_scanner"].values())) == [[(1, 1), (1, 1)], [None, (0, 1)]]
    assert new["studies"] == 5
    assert new["without_label"] == 1
    assert new["normals_not_assessed"] == 1
    assert list(found["confusion"].values()) == [1, 1, 2, 1]


def test_days_are_the_sites_own_across_a_change_of_the_clocks(open_site):
    site = open_site(timezone="Pacific/Auckland")
    # The clocks went back on 5 April, so that day lasted from 11:00 to 12:00 UTC.
    for day, hour, minute in ((4, 10, 59), (4, 11, 0), (5, 11, 59), (5, 12, 0)):
        add(site, "negative", at=datetime(2026, 4, day, hour, minute, tzinfo=UTC))

    (points,) = outcomes(site, first_day="2026-04-01", last_day="2026-04-30")["drift"].values()

    assert {p["start"][-2:]: p["studies"] for p in points} == {"04": 1, "05": 2, "06": 1}
    times = [
        row["performed_at"] for row in table(site, first_day="2026-04-05", last_day="2026-04-05")
    ]
    assert [f"{datetime.fromisoformat(t):%d %R %z}" for t in times] == [
        "04 11:00 +0000",
        "05 11:59 +0000",
    ]
    assert outcomes(site, start="2026-04-04T11:00:00Z", end="2026-04-05T11:59:00Z")["studies"] == 1
    for wrong in (
        {"first_day": "2026-04-02", "last_day": "2026-04-01"},
        {"last_day": date.max},
        {"first_day": "2026-04-01", "start": "2026-04-01T00:00:00Z"},
    ):
        assert 400 <= site.client().get("/api/v1/outcomes", params=wrong).status_code < 500


def test_what_is_left_out_is_counted_and_a_retrospective_batch_can_be_seen(site, command):
    add(site, "negative", False)
    for ich in (True, False):
        add(site, "positive", ich, minutes_ago=YEAR_MINUTES)
    site.score(studies.head(size=32, thickness_mm=80, Modality="MR", SOPClassUID=MRImageStorage))

    current, priors = outcomes(site), outcomes(site, cohort="priors")

    left_out = {why: entry["studies"] for why, entry in current["left_out"].items()}
    assert current["studies"] == 1
    assert left_out == {"not_head_ct": 1, "prior": 2}
    assert priors["studies"] == 2
    assert rates(priors) == [(1, 1), (0, 1)]
    assert priors["minutes_to_read_bumped"] is None
    assert [row["minutes_to_read"] for row in table(site, cohort="priors")] == ["", ""]
    assert outcomes(site, cohort="all")["studies"] == 3
    days = "--first-day", current["first_day"], "--last-day", current["last_day"]
    assert "Left out: 2. The scan was already old" in command("outcomes", *days).stdout
    printed = json.loads(command("outcomes", "--cohort", "priors", "--json", *days).stdout)
    assert printed["by_model"] == priors["by_model"]


def test_a_scanner_that_drifts_is_named_but_a_new_bundle_is_no_drift(site):
    for status, station, model, days in (
        ("negative", "ER", OLD, 3),
        ("positive", "ER", OLD, 1),
        ("negative", "WARD", OLD, 3),
        ("positive", "WARD", NEW, 1),
    ):
        for _ in range(9):
            at = site.now - timedelta(days)
            add(site, status, model=model, at=at, StationName=station)

    (warning,) = outcomes(site)["drift_warnings"]

    assert warning["scanner"].endswith("ER") and "100.0% of 9 studies" in warning["explanation"]


def test_time_to_read_runs_to_the_signing_and_a_raise_by_hand_is_not_routine(site):
    add(site, "positive", True, minutes_ago=10)
    add(site, "positive", minutes_ago=5)
    raised = add(site, "negative", minutes_ago=40)
    site.post(raised, "priority", priority="stat")
    site.post(raised, "report", ich=False)
    signed = add(site, "negative", minutes_ago=600)
    with site.database.write() as tx:
        closing.close_by_report(tx, lookup.lock(tx, signed), False, at=tx.now - timedelta(hours=2))

    found, stats = outcomes(site), site.client("viewer").get("/api/v1/stats").json()

    for figures in (found, stats):
        groups = [figures[f"minutes_to_read_{g}"] for g in ("bumped", "raised_by_hand", "routine")]
        assert [group["median"] for group in groups] == pytest.approx([10, 40, 480], abs=1)
    assert found["share_bumped"]["value"] == 0.5
    assert stats["share_bumped"] == 0.5
    assert found["not_yet_read"] == 1
    assert stats["open_by_status"]["positive"] == 1
    assert stats["oldest_wait_s"] == pytest.approx(300, abs=30)


def test_a_missed_bleed_is_listed_until_acknowledged_whatever_becomes_of_the_report(site, command):
    first, second = (add(site, "positive", False, AccessionNumber=n) for n in ("M1", "M2"))
    found_by_the_report = add(site, "negative", True)
    ids = [site.study(uid).entry_id for uid in (first, second, found_by_the_report)]
    for entry_id in ids:
        site.client("overreader").post(f"/api/v1/overreads/{entry_id}", json={"ich": True})
    site.post(first, "report", ich=True).raise_for_status()
    site.post(second, "reopen").raise_for_status()
    site.wait(days=90)

    def listed(**query):
        items = site.client("viewer").get("/api/v1/missed-bleeds", params=query).json()["items"]
        return [item["accession_number"] for item in items]

    def acknowledge(role, entry_id):
        return site.client(role).post(f"/api/v1/missed-bleeds/{entry_id}/acknowledge").status_code

    assert listed() == ["M1", "M2"] and outcomes(site)["missed_bleeds_unacknowledged"] == 2
    assert "ichtriage_missed_bleeds_unacknowledged 2.0" in site.client().get("/metrics").text
    attempts = ("viewer", ids[0]), ("reader", ids[2]), ("reader", ids[0]), ("reader", ids[0])
    assert [acknowledge(*attempt) for attempt in attempts] == [403, 404, 204, 204]
    assert listed() == ["M2"]
    assert listed(acknowledged=True) == ["M1"]
    assert site.actions(first).count("missed_bleed_acknowledged") == 1
    assert "M2" in command("missed-bleeds").stdout
    assert "No missed bleed" in command("missed-bleeds", "--acknowledge", ids[1]).stdout
    assert outcomes(site, first_day="2020-01-01")["bleeds_found_by_overread"] == 2


def test_blinded_readers_learn_nothing_of_missed_bleeds(open_site):
    reader = open_site(blinded_mode=True).client("reader")
    assert reader.get("/api/v1/missed-bleeds").status_code == 403
    assert reader.post("/api/v1/missed-bleeds/1/acknowledge").status_code == 403
    assert reader.get("/api/v1/stats").json()["missed_bleeds_unacknowledged"] is None


def test_an_admin_sees_the_candidate_beside_the_live_bundle(site, command):
    for live, candidate, ich in (
        *[("negative", "positive", True)] * 6,
        ("positive", "positive", True),
        ("positive", "negative", False),
        ("negative", "failed", False),
        ("negative", "negative", None),
    ):
        add_candidate(site, add(site, live, ich), candidate)
    add(site, "negative", True)
    add_candidate(site, add(site, "positive", True), "negative", revisions_behind=1)
    add_candidate(site, add(site, "positive", True, model=NEW), "negative", model=OLD)

    promoted, trial = outcomes(site, "admin")["candidates"]

    assert promoted["live"]["sha256"] == NEW
    assert promoted["studies"] == 1
    assert trial["candidate"]["name"] == "tuned"
    assert trial["studies"] == 10
    assert trial["reported"] == 9
    assert trial["only_live_positive"] == 1
    assert trial["only_candidate_positive"] == 6
    sensitivity, specificity = (trial["differences"][k] for k in ("sensitivity", "specificity"))
    assert sensitivity["conclusion"] == "better"
    assert sensitivity["p_value"] == pytest.approx(2 / 64)
    assert sensitivity["gain"]["value"] == pytest.approx(6 / 7)
    assert specificity["conclusion"] == "within chance"
    assert specificity["gain"]["n"] == 1
    assert len(trial["disagreements"]) == 8
    assert outcomes(site)["candidates"] is None
    assert "gain 0.857" in command("outcomes", "--last-day", f"{site.now + timedelta(1):%F}").stdout


def test_the_csv_has_each_study_once_and_opens_as_it_was_written(site, command, monkeypatch):
    monkeypatch.setattr(study_table, "PAGE", 2)
    together = site.now - timedelta(hours=1)
    for accession in ("00012345", "12345", "1E5", "=A1", 'x,"y"'):
        add(site, "negative", at=together, AccessionNumber=accession, Manufacturer="=cmd()")
    add(site, "positive", True, minutes_ago=30, AccessionNumber="LAST")

    *others, last = rows = table(site)

    written = {'="00012345"', "12345", '="1E5"', "'=A1", 'x,"y"'}
    assert sorted(row["accession_number"] for row in others) == sorted(written)
    assert others[0]["scanner"].startswith("'=cmd()")
    assert float(last["minutes_to_read"]) == pytest.approx(30, abs=1)
    assert [last[k] for k in ("bumped", "status", "score", "report_ich", "overread_ich")] == [
        *("1", "positive", "0.9", "1", "")
    ]
    printed = command("outcomes", "--csv", "--last-day", f"{site.now + timedelta(1):%F}").stdout
    assert list(csv.DictReader(io.StringIO(printed))) == rows


def test_exported_studies_lose_their_names_unless_asked(site, command, tmp_path):
    tags = {"ManufacturerModelName": "X", "PatientName": "Doe^Jo", "PatientBirthDate": "19500101"}
    images = studies.head(size=32, thickness_mm=80, AccessionNumber="E1", **tags)
    for image in images:
        image.private_block(0x0009, "ACME", create=True).add_new(1, "LO", "Doe")
    site.post(site.judge(images, "negative"), "report", ich=True)

    command("export-labelled", tmp_path / "plain")
    command("export-labelled", tmp_path / "named", "--keep-identity")

    plain, named = (fetched(tmp_path / name)["E1"] for name in ("plain", "named"))
    assert len(plain) == len(named) == 2
    assert b"Doe" not in studies.encoded(plain[0]) and not plain[0].PatientBirthDate
    assert plain[0].PatientID == images[0].PatientID and plain[0].PatientAge
    assert named[0].PatientName == "Doe^Jo"
    assert named[0][0x00091001].value == "Doe"
