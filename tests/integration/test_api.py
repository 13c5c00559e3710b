import threading
from datetime import datetime

import pytest
from fastapi.testclient import TestClient

from ichtriage.operations import tokens
from ichtriage.roles import Role
from ichtriage.worker import timers
from ichtriage.worklist import lookup, reading
from tests.rig import studies
from tests.rig.programs import wait_for

WORKLIST = "/api/v1/worklist"


def test_a_study_has_the_public_fields(site):
    site.add("positive")
    (study,) = site.client("viewer").get(WORKLIST).json()["items"]
    identity = {
        "study_instance_uid",
        "accession_number",
        "patient_id",
        "patient_name",
        "image_count",
    }
    assert identity | {"ordered_priority", "priority"} <= study.keys()
    assert {"status", "reason", "score", "threshold", "series_instance_uid"} <= study[
        "triage"
    ].keys()
    assert study["triage"]["models"].keys() == {"cnn3d", "kmc", "locator"}
    assert "not a cleared medical device" in study["triage"]["disclaimer"]
    assert datetime.fromisoformat(study["performed_at"]).utcoffset() is not None


def test_every_route_but_the_two_probes_needs_a_token(site):
    admin = site.client()
    stranger, routes = TestClient(admin.app), admin.get("/openapi.json").json()["paths"]
    assert len(routes) > 25
    for path, methods in {**routes, "/openapi.json": ["get"]}.items():
        for method in methods:
            status = stranger.request(method, path.replace("{", "").replace("}", "")).status_code
            assert (status == 401) == (path not in ("/healthz", "/readyz")), path


@pytest.mark.parametrize(
    ("method", "path", "status", "allowed"),
    [
        ("GET", WORKLIST, 200, {"viewer", "reader", "admin"}),
        ("GET", "/api/v1/studies/1", 404, {"viewer", "reader", "admin"}),
        ("POST", "/api/v1/studies/1/claim", 404, {"reader", "admin"}),
        ("GET", "/metrics", 200, {"metrics", "viewer", "reader", "admin"}),
        ("GET", "/api/v1/overreads", 200, {"overreader", "admin"}),
        ("GET", "/api/v1/admin/audit", 200, {"admin"}),
        ("POST", "/dicomweb/studies", 415, {"sender", "admin"}),
    ],
)
def test_each_role_reaches_only_its_own_routes(site, method, path, status, allowed):
    answers = {role: site.client(role).request(method, path).status_code for role in Role}
    assert answers == {role: status if role in allowed else 403 for role in Role}


def test_tokens_expire_and_can_be_revoked(site):
    revoked, kept = site.client("viewer", "leaver"), site.client("viewer")
    with site.database.write() as tx:
        tokens.revoke(tx, "leaver")
    assert revoked.get(WORKLIST).status_code == 401
    assert kept.get(WORKLIST).status_code == 200
    site.wait(days=366)
    assert kept.get(WORKLIST).status_code == 401


def test_cors_allows_only_listed_origins_and_exposes_the_etag(open_site):
    origin = {"Origin": "https://ris.example.org"}
    assert (
        "access-control-allow-origin"
        not in open_site().client().get(WORKLIST, headers=origin).headers
    )
    client = open_site(cors_origins="https://ris.example.org").client()
    assert client.get(WORKLIST, headers=origin).headers["access-control-expose-headers"] == "ETag"
    preflight = {
        "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization",
    }
    assert TestClient(client.app).options(WORKLIST, headers=origin | preflight).status_code == 200
    assert (
        client.options(
            WORKLIST, headers={"Origin": "https://x.example.org"} | preflight
        ).status_code
        == 400
    )


def test_the_list_answers_304_until_something_that_it_shows_changes(site):
    client, images = site.client(), studies.head(size=32)
    uid = site.receive(images[:1])
    for change in (
        lambda: site.receive(images[1:2]),
        lambda: site.post(uid, "claim"),
        lambda: site.wait(hours=1),
    ):
        unchanged = {"If-None-Match": client.get(WORKLIST).headers["ETag"]}
        assert client.get(WORKLIST, headers=unchanged).status_code == 304
        change()
        assert client.get(WORKLIST, headers=unchanged).status_code == 200


def test_pages_cover_the_list_once_in_order(site):
    for number in range(7):
        site.add("positive" if number % 3 else "negative", minutes_ago=number // 2)
    client, seen, query = site.client(), [], {"limit": 2}
    while True:
        page = client.get(WORKLIST, params=query).json()
        seen += [item["study_instance_uid"] for item in page["items"]]
        if not page["next_cursor"]:
            break
        query["cursor"] = page["next_cursor"]
    assert seen == site.listed()
    assert len(seen) == 7
    assert client.get(WORKLIST, params={"cursor": "nonsense"}).status_code == 422


def test_search_and_filters_treat_what_is_typed_as_text(site):
    wanted, other = site.add("positive", PatientName="O'Neil^50%", AccessionNumber="X1"), site.add()
    assert (
        site.listed(q="o'neil, 50%")
        == site.listed(status="positive")
        == site.listed(q="%")
        == [wanted]
    )
    assert site.listed(priority="routine") == [other]
    found = site.client().get("/api/v1/studies", params={"accession_number": "X1"}).json()["items"]
    assert [study["study_instance_uid"] for study in found] == [wanted]


def test_an_unknown_study_is_404_and_a_view_is_audited(site):
    uid, admin = site.add(), site.client()
    assert admin.get("/api/v1/studies/1.2.3").status_code == 404
    site.client("viewer", "vic").get(f"/api/v1/studies/{uid}")
    last = admin.get("/api/v1/admin/audit", params={"study_instance_uid": uid}).json()["items"][-1]
    assert last["actor"] == "vic"
    assert last["action"] == "viewed"


def test_a_large_body_is_refused(site):
    answer = site.post(site.add(), "priority", priority="stat", reason="x" * 70_000)
    assert answer.status_code == 413
    assert answer.json()["detail"] == "the request body may be 64 KiB"


def test_the_feed_skips_nothing_when_transactions_commit_out_of_order(site):
    if not site.database.is_postgres:
        pytest.skip("SQLite has one writer at a time")
    slow, quick, client = site.add(), site.add(), site.client()
    after = client.get("/api/v1/events", params={"latest": True}).json()["next_after"]

    def claim_quick():
        with site.database.write("b") as tx:
            reading.claim(tx, lookup.lock(tx, quick))

    with site.database.write("a") as tx:
        reading.claim(tx, lookup.lock(tx, slow))
        tx.write_shared_rows()
        tx.events.clear()
        tx.session.flush()  # It has its id now, and has not committed.
        overtaker = threading.Thread(target=claim_quick)
        overtaker.start()
        overtaker.join(0.5)
        meanwhile = client.get("/api/v1/events", params={"after": after}).json()
    wait_for(lambda: not overtaker.is_alive())
    rest = client.get("/api/v1/events", params={"after": meanwhile["next_after"]}).json()
    assert [event["study_instance_uid"] for event in meanwhile["items"] + rest["items"]] == [
        slow,
        quick,
    ]


def test_a_blinded_reader_cannot_tell_a_bump_from_an_order(open_site):
    site = open_site(blinded_mode=True, bleeds_first=True)
    ordered = site.add(RequestedProcedurePriority="STAT", minutes_ago=9)
    bumped, reader = site.add("positive"), site.client("reader")
    assert site.listed() == [ordered, bumped]

    def view(uid):
        study = reader.get(f"/api/v1/studies/{uid}").json()
        own = (
            "entry_id",
            "study_instance_uid",
            "accession_number",
            "patient_id",
            "patient_ids",
            "performed_at",
            "received_at",
        )
        return {k: v for k, v in study.items() if k not in own} | {
            "history": [e["action"] for e in study["history"]]
        }

    assert view(ordered) == view(bumped)
    assert view(bumped)["priority"] == "stat"
    for path in (WORKLIST, "/api/v1/events", "/api/v1/stats"):
        assert not any(
            word in reader.get(path).text for word in ("positive", '"bumped"', '"verdict"')
        )
    for path in (
        "/api/v1/outcomes",
        "/api/v1/outcomes.csv",
        "/metrics",
        f"{WORKLIST}?status=positive",
    ):
        assert reader.get(path).status_code == 403
    for uid in (ordered, bumped):
        assert site.post(uid, "priority", priority="routine").json()["priority"] == "stat"


def test_the_ordering_options(open_site):
    site = open_site(bleeds_first=True, max_wait_minutes=120)
    stat, routine = (
        site.add(RequestedProcedurePriority="STAT", minutes_ago=30),
        site.add(minutes_ago=100),
    )
    bleed = site.add("positive")
    assert site.listed() == [bleed, stat, routine]
    site.wait(minutes=21)
    timers.run_timers(site.database)
    assert site.listed() == [bleed, routine, stat]


def test_a_known_bleed_is_not_bumped_unless_it_has_grown(open_site):
    site = open_site(known_bleed_hours=48)

    def follow_up(volume_ml, minutes_ago):
        images = studies.head(size=32, thickness_mm=80, PatientID="SAME", minutes_ago=minutes_ago)
        uid = site.judge(images, "positive", volume_ml=volume_ml)
        priority = site.study(uid).priority
        site.post(uid, "report", ich=True)
        return priority

    assert [follow_up(12, 600), follow_up(13, 300), follow_up(19, 0)] == ["stat", "routine", "stat"]


def test_disagreements_go_to_an_overreader_who_sees_neither_answer(site):
    false_alarm = site.score(studies.head(True, thickness_mm=10)).study_instance_uid
    for uid, ich in (
        (false_alarm, False),
        (site.add("negative"), True),
        (site.add("positive"), True),
    ):
        site.post(uid, "report", ich=ich)
    client = site.client("overreader")
    queue = client.get("/api/v1/overreads").json()["items"]
    assert [item.keys() for item in queue] == [
        {"id", "accession_number", "series", "performed_at", "slab_count"}
    ] * 2
    path, own = f"/api/v1/overreads/{queue[0]['id']}", f"/api/v1/studies/{false_alarm}"
    key = f"/slices/{site.study(false_alarm).triage.finding.key_slab}.png"
    plain, marked = (
        site.client().get(own + key, params={"overlay": on}).content for on in (False, True)
    )
    assert client.get(path + key, params={"overlay": True}).content == plain != marked
    assert client.get(own).status_code == 403
    assert client.post(path, json={"ich": True}).status_code == 204
    assert len(client.get("/api/v1/overreads").json()["items"]) == 1
    assert site.client().get("/api/v1/outcomes").json()["bleeds_found_by_overread"] == 1
