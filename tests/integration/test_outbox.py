"""Who is told what, and when. Webhooks stand for every channel here, since they are quickest."""

import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from standardwebhooks import Webhook

from ichtriage.errors import IchtriageError
from ichtriage.outbox import queue
from ichtriage.outbox.courier import couriers
from ichtriage.outbox.notice import Notice
from ichtriage.settings import Settings
from tests.rig import studies
from tests.rig.alerts import ORDERED, deliver, deliver_for, dismiss, place_order
from tests.rig.peers import WEBHOOK_SECRET, WebPeer, certificate, server_tls
from tests.rig.programs import wait_for


@pytest.fixture
def hook():
    with WebPeer() as peer:
        yield peer


@pytest.fixture
def site(open_site, hook):
    return open_site(webhook_urls=hook.url, webhook_secret=WEBHOOK_SECRET)


def kinds(hook):
    return [event["type"].removeprefix("study.") for event in hook.events]


def told_of(hook):
    return [event["data"]["study_instance_uid"] for event in hook.events]


def backlog(site):
    return site.client().get("/api/v1/admin/outbox").json()["destinations"][0]


def admin(site, method, path, **body):
    site.client().request(method, f"/api/v1/admin/{path}", json=body or None).raise_for_status()


def test_a_webhook_is_signed_and_names_the_study_and_the_ward_but_not_the_patient(open_site, hook):
    site = open_site(
        webhook_urls=hook.url, webhook_secret=WEBHOOK_SECRET, public_url="https://triage.test"
    )
    place_order(site)
    personal = {"PatientName": "Secret^Name", "PatientBirthDate": "19310405"}
    uid = site.add("positive", InstitutionName="General", **ORDERED, **personal)
    site.add("negative")
    deliver(site)
    ((headers, body),) = hook.received
    data = Webhook(WEBHOOK_SECRET).verify(body, headers)["data"]
    assert data["study_instance_uid"] == uid
    assert data["link"] == f"https://triage.test/#/studies/{uid}"
    assert data["site"] == "General"
    assert data["location"] == "ED"
    for detail in ("Secret", '"P1"', "NORTH", "1931-04-05", "19310405", "V900", "^12"):
        assert detail not in body.decode()


def test_a_failed_delivery_is_retried_with_back_off_under_one_id_and_shown_as_stuck(site, hook):
    hook.is_failing = True
    site.add("positive")
    deliver_for(site, seconds=150)
    (alert,) = site.alerts()
    assert alert.attempts == 8
    assert alert.last_error == "it answered 503"
    assert backlog(site)["stuck"]
    hook.is_failing = False
    site.wait(seconds=60)
    deliver(site)
    assert [headers["webhook-id"] for headers, _ in hook.received] == [f"msg_{alert.message_id}"]


def test_a_paused_destination_is_not_called_stuck(site, hook):
    (name,) = site.settings.destinations
    admin(site, "PUT", "outbox/pause", destination=name, on=True)
    site.add("positive")
    site.wait(minutes=10)
    shown = backlog(site)
    assert shown["paused"] and shown["waiting"] == 1
    assert not shown["stuck"]


@pytest.mark.parametrize("database_settings", ["sqlite"], indirect=True)
def test_a_receiver_that_takes_six_seconds_is_sent_the_alert_once(site, hook):
    hook.before_answering = lambda: time.sleep(6)
    site.add("positive")
    deliver(site)
    assert [(alert.state, alert.attempts) for alert in site.alerts()] == [("sent", 1)]


def test_no_other_worker_takes_an_alert_while_a_slow_receiver_has_it(site, hook, monkeypatch):
    monkeypatch.setattr(queue, "LEASE", timedelta(seconds=0.3))
    may_answer = threading.Event()
    hook.before_answering = may_answer.wait
    site.add("positive")
    first = threading.Thread(target=deliver, args=(site,))
    first.start()
    wait_for(lambda: site.alerts()[0].attempts)
    site.wait(minutes=1)
    wait_for(lambda: site.alerts()[0].due_at > site.now)
    deliver(site)
    may_answer.set()
    first.join()
    assert kinds(hook) == ["bumped"]


def test_a_receiver_that_is_gone_is_paused_and_loses_nothing(site, hook):
    hook.answers = [(410, {})]
    uids = [site.add("positive"), site.add("positive")]
    deliver_for(site, seconds=20)
    assert hook.events == []
    assert backlog(site)["paused"]
    admin(site, "PUT", "outbox/pause", destination=backlog(site)["destination"], on=False)
    deliver(site)
    assert sorted(told_of(hook)) == sorted(uids)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_alert_for_that_receiver(site, hook, as_date):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)
    hook.answers = [(503, {"Retry-After": date if as_date else "600"})]
    site.add("positive")
    deliver(site)
    site.add("positive")
    site.wait(seconds=400)
    deliver(site)
    assert hook.events == []
    site.wait(seconds=200)
    deliver(site)
    assert kinds(hook) == ["bumped", "bumped"]


@pytest.mark.parametrize("value", ["soon", "-5", "9" * 30, "Mon, 01 Jan 2001 00:00:00", "86400"])
def test_no_retry_after_holds_an_alert_for_over_an_hour(site, hook, value):
    hook.answers = [(429, {"Retry-After": value})]
    site.add("positive")
    deliver(site)
    (alert,) = site.alerts()
    assert alert.last_error == "it answered 429"
    assert site.now < alert.due_at <= site.now + timedelta(hours=1)


def test_a_receivers_certificate_is_checked_against_the_systems(open_site, tmp_path, monkeypatch):
    theirs = certificate(tmp_path, "hook")
    with WebPeer(tls=server_tls(theirs)) as hook:
        site = open_site(webhook_urls=hook.url, webhook_secret=WEBHOOK_SECRET)
        site.add("positive")
        deliver(site)
        assert "certificate is not trusted" in site.alerts()[0].last_error
        # OpenSSL takes the system's authorities from here.
        monkeypatch.setenv("SSL_CERT_FILE", str(theirs[0]))
        site.wait(seconds=5)
        deliver(site)
    assert kinds(hook) == ["bumped"]


def test_an_alert_that_cannot_be_built_holds_up_no_other(site, hook, monkeypatch):
    broken, sound = site.add("positive"), site.add("positive")
    first, build = site.alerts()[0], Notice.of
    monkeypatch.setattr(Notice, "of", lambda tx, a: {}[0] if a.id == first.id else build(tx, a))
    deliver(site)
    assert told_of(hook) == [sound]
    assert site.alerts()[0].last_error == "it could not be built: KeyError"
    monkeypatch.setattr(Notice, "of", build)
    site.wait(seconds=5)
    deliver(site)
    assert told_of(hook) == [sound, broken]


def test_an_outage_releases_no_stale_alert(site, hook):
    reported, dismissed, open_ = (site.add("positive") for _ in range(3))
    site.post(reported, "report", ich=True)
    dismiss(site, dismissed)
    deliver(site)
    assert told_of(hook) == [open_]


def test_an_alert_that_a_mistaken_report_dropped_goes_when_the_study_is_reopened(site, hook):
    uid = site.add("positive")
    site.post(uid, "report", ich=False)
    deliver(site)
    site.post(uid, "reopen").raise_for_status()
    deliver(site)
    assert kinds(hook) == ["bumped"]


def test_a_dismissal_and_its_undoing_go_to_those_who_were_told(site, hook):
    uid = site.add("positive")
    deliver(site)
    dismiss(site, uid)
    deliver(site)
    site.post(uid, "restore-bump")
    deliver(site)
    assert kinds(hook) == ["bumped", "dismissed", "bumped"]


def test_a_bleed_that_is_still_unread_raises_one_second_alert(site, hook):
    unread, read = site.add("positive"), site.add("positive")
    deliver(site)
    site.post(read, "report", ich=True)
    for _ in range(3):
        site.wait(minutes=31)
        site.post(unread, "priority", priority="stat")
        deliver(site)
    assert kinds(hook) == ["bumped", "bumped", "unread"]


def test_shadow_mode_holds_a_waiting_alert_back_and_queues_none_of_its_own(site, hook):
    before = site.add("positive")
    admin(site, "PUT", "shadow-mode", on=True)
    during = site.study(site.add("positive"))
    deliver(site)
    assert hook.events == []
    admin(site, "PUT", "shadow-mode", on=False)
    deliver(site)
    assert told_of(hook) == [before]
    assert during.triage.status == "positive"
    assert during.priority == "routine"


def test_a_shadow_period_bleed_alerts_nobody_when_it_is_scored_again_after_going_live(site, hook):
    admin(site, "PUT", "shadow-mode", on=True)
    images = studies.head(size=32, thickness_mm=80)
    uid = site.judge(images, "positive")
    admin(site, "PUT", "shadow-mode", on=False)
    site.judge(studies.as_new_series(images[:1], of=images), "positive")
    deliver(site)
    assert site.study(uid).priority == "routine"
    assert hook.events == []


def test_the_commit_of_a_bleed_wakes_its_courier_and_that_of_a_negative_does_not(site):
    (courier,) = couriers(site.database, site.spool)
    doorbell = courier.doorbell()
    site.add("negative")
    assert not doorbell.is_set()
    site.add("positive")
    assert doorbell.is_set()


def test_an_admin_can_discard_and_replay(site, hook):
    discarded = site.add("positive")
    site.add("positive")
    first, second = site.alerts()
    admin(site, "POST", f"outbox/{first.id}/discard")
    site.post(discarded, "priority", priority="stat")
    deliver(site)
    admin(site, "POST", f"outbox/{second.id}/replay")
    deliver(site)
    ids = [headers["webhook-id"] for headers, _ in hook.received]
    assert ids == [f"msg_{second.message_id}"] * 2


@pytest.mark.parametrize("is_discarded", [False, True])
def test_a_delivered_alert_stays_sent_whatever_becomes_of_its_replay(site, hook, is_discarded):
    uid = site.add("positive")
    deliver(site)
    site.post(uid, "report", ich=True)
    admin(site, "POST", f"outbox/{site.alerts()[0].id}/replay")
    if is_discarded:
        admin(site, "POST", f"outbox/{site.alerts()[0].id}/discard")
    deliver(site)
    assert [alert.state for alert in site.alerts()] == ["sent"]
    assert kinds(hook) == ["bumped"]


def test_a_prior_alerts_once_it_has_an_open_order(site, hook):
    site.add("positive", minutes_ago=9 * 1440, **ORDERED)
    deliver(site)
    assert hook.events == []
    for _ in range(2):
        place_order(site)
        deliver(site)
    assert kinds(hook) == ["bumped"]


@pytest.mark.parametrize("was_reported", [False, True])
def test_a_correction_withdraws_the_wrong_patients_entry_and_alerts_the_right_one(
    site, hook, was_reported
):
    images = studies.head(size=32, thickness_mm=80, PatientID="WRONG")
    uid = site.judge(images, "positive")
    deliver(site)
    if was_reported:
        site.post(uid, "report", ich=False)
    site.judge(studies.tagged(images, PatientID="RIGHT"), "positive")
    deliver(site)
    wrong, withdrawn, right = (event["data"] for event in hook.events)
    assert kinds(hook) == ["bumped", "withdrawn", "bumped"]
    assert withdrawn["entry_id"] == wrong["entry_id"] != right["entry_id"]
    assert withdrawn["triage"] is None


class TestEscalation:
    @pytest.fixture
    def tiers(self, hook):
        with WebPeer() as second, WebPeer() as third:
            yield hook, second, third

    @pytest.fixture
    def site(self, open_site, tiers):
        urls = "{}, {} after=5, {} after=15".format(*(tier.url for tier in tiers))
        return open_site(webhook_urls=urls, webhook_secret=WEBHOOK_SECRET, reminder_minutes=600)

    @staticmethod
    def told_after(site, tiers, *, minutes):
        site.wait(minutes=minutes)
        deliver(site)
        return [kinds(tier) for tier in tiers]

    def test_each_tier_is_told_after_its_own_delay(self, site, tiers):
        site.add("positive")
        assert self.told_after(site, tiers, minutes=4) == [["bumped"], [], []]
        shown = site.client().get("/api/v1/admin/outbox").json()["destinations"]
        assert not any(tier["stuck"] or tier["waiting"] for tier in shown)
        assert self.told_after(site, tiers, minutes=2) == [["bumped"], ["bumped"], []]
        assert self.told_after(site, tiers, minutes=10) == [["bumped"]] * 3

    def test_a_claim_stops_it_until_the_study_is_let_go_unread(self, site, tiers):
        uid = site.add("positive")
        site.post(uid, "claim")
        assert self.told_after(site, tiers, minutes=10) == [["bumped"], [], []]
        site.post(uid, "release")
        assert self.told_after(site, tiers, minutes=1) == [["bumped"], ["bumped"], []]

    def test_a_tier_that_was_never_told_hears_of_no_dismissal(self, site, tiers):
        uid = site.add("positive")
        self.told_after(site, tiers, minutes=6)
        dismiss(site, uid)
        told = ["bumped", "dismissed"]
        assert self.told_after(site, tiers, minutes=20) == [told, told, []]


def test_a_destination_keeps_its_name_whatever_options_follow_it():
    settings = Settings(
        hl7_destinations="ris:2575 tls after=2.5", pacs_destinations="MY PACS@pacs:104  TLS"
    )
    ris, pacs = settings.destinations.values()
    assert ris.name == "hl7:ris:2575"
    assert ris.uses_tls is True
    assert ris.after_minutes == 2.5
    assert pacs.name == "pacs:MY PACS@pacs:104"
    assert pacs.uses_tls is True
    assert pacs.after_minutes == 0


@pytest.mark.parametrize(
    "given",
    [
        {"hl7_destinations": "ris:2575 ssl"},
        {"hl7_destinations": "ris:99999"},
        {"pacs_destinations": "pacs:104 tls"},
        {"webhook_urls": "http://pager/hook after=soon"},
        {"webhook_urls": "http://pager/hook tls"},
    ],
)
def test_a_miswritten_destination_is_refused_with_its_right_form(given):
    with pytest.raises(IchtriageError, match=r"write each destination as .*\[after=MINUTES\]"):
        Settings.load(webhook_secret=WEBHOOK_SECRET, **given)
