"""The routes behind the pages: searching, claims, over-reads, the audit trail and closing."""

from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import pytest
from sqlalchemy import event

from ichtriage.api import audit as audit_routes
from ichtriage.database.tables.studies import Study
from tests.rig.studies import head

API = "/api/v1"
UTF_8 = {"SpecificCharacterSet": "ISO_IR 192"}


def uids(answer):
    return [study["study_instance_uid"] for study in answer.raise_for_status().json()["items"]]


def audit(site, **query):
    return site.client().get(f"{API}/admin/audit", params=query).raise_for_status().json()


def test_a_search_ignores_case_accents_and_apostrophes_and_takes_wildcards_as_text(site):
    names = ("MÜLLER^Søren", "O'BRIEN^Pat", "ИВАНОВ^Иван", "=山田^太郎")
    muller, obrien, ivanov, yamada = (site.add(PatientName=name, **UTF_8) for name in names)
    searches = {
        muller: ["muller", "Müller", "Mu\u0308ller", "soren, MULLER"],
        obrien: ["o\u2019brien", "obrien", "O'Brien^Pat"],
        ivanov: ["иванов"],
        yamada: ["山田"],
    }
    for uid, texts in searches.items():
        for text in texts:
            assert site.listed(q=text) == [uid], text
    assert site.listed(q="%") == site.listed(q="m_ller") == []


def test_studies_off_the_list_are_found_with_the_last_reported_first(site):
    first, second, waiting = (site.add(PatientName="SAME", InstitutionName="N") for _ in range(3))
    site.add(PatientName="SAME", InstitutionName="S")
    for uid in (second, first):
        site.wait(minutes=1)
        site.post(uid, "report", ich=False)
    viewer = site.client("viewer")
    assert uids(viewer.get(f"{API}/studies?q=same&is_open=false")) == [first, second]
    assert site.listed(site="N") == [waiting]
    assert viewer.get(f"{API}/sites").json()["items"] == ["N", "S"]
    assert viewer.get(f"{API}/studies").status_code == 422


def test_a_search_puts_open_reported_and_closed_studies_in_one_order(site):
    closed, reported = site.add(PatientName="SAME"), site.add("positive", PatientName="SAME")
    site.wait(minutes=1)
    site.post(reported, "report", ich=True)
    site.wait(minutes=1)
    before = (site.now + timedelta(hours=1)).isoformat()
    site.client().post(f"{API}/admin/close", json={"performed_before": before})
    waiting, viewer = site.add(PatientName="SAME"), site.client("viewer")
    assert uids(viewer.get(f"{API}/studies?q=same")) == [waiting, closed, reported]
    assert uids(viewer.get(f"{API}/studies?q=same&limit=2")) == [waiting, closed]
    assert uids(viewer.get(f"{API}/studies?is_open=true")) == [waiting]


def test_a_study_whose_texts_are_too_long_for_an_index_is_reported_and_found(site):
    texts = ["".join(chr(0x4E00 + 77 * n + start) for n in range(250)) for start in range(3)]
    tags = dict(zip(("PatientID", "StudyDescription", "InstitutionName"), texts, strict=True))
    uid = site.add(PatientName="LONG", **tags, **UTF_8)
    assert site.post(uid, "report", ich=False).status_code == 200
    assert uids(site.client().get(f"{API}/studies?q=long")) == [uid]


def test_searches_of_studies_and_of_the_audit_trail_use_their_indexes(site):
    if site.database.is_postgres:
        pytest.skip("Postgres reads a table this small without an index")
    for _ in range(30):
        site.add(PatientName="SAME")
    admin, steps = site.client(), []

    @event.listens_for(site.database.engine, "before_cursor_execute")
    def explain(_connection, cursor, statement, values, *_):
        steps.extend(row[-1] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", values))

    for path, index in {
        "studies?q=same&site=N&is_open=false": "COVERING INDEX ix_studies_left",
        "admin/audit?q=same&action=viewed&actor=adm&newest_first=true": "ix_audit_study_id",
        "admin/audit?action=viewed&newest_first=true": "ix_audit_action",
        "admin/audit?actor=adm&newest_first=true": "USING INDEX ix_audit_actor",
    }.items():
        steps.clear()
        admin.get(f"{API}/{path}").raise_for_status()
        assert any(index in step for step in steps), path
        assert not [step for step in steps if step.startswith(("SCAN studies", "SCAN audit"))]


def test_the_audit_trail_is_searched_by_part_of_a_user_and_never_cut_short(site, monkeypatch):
    for name in ("Zoë", "dr.zoe.b", "ann"):
        site.client("viewer", name).get(f"{API}/studies/{site.add(PatientName='SAME')}")
    views = audit(site, actor="ZOE", action="viewed", q="same")["items"]
    assert [view["actor"] for view in views] == ["Zoë", "dr.zoe.b"]
    assert audit(site, actor="nobody")["items"] == []
    monkeypatch.setattr(audit_routes, "MAX_STUDIES", 2)
    assert "add a word" in site.client().get(f"{API}/admin/audit?q=same").json()["detail"]


def test_a_search_is_audited_once_by_what_it_found_and_not_by_its_words(site):
    uid = site.add(PatientName="FAMOUS")
    for _ in range(3):
        site.client("viewer", "nosy").get(f"{API}/worklist?q=famous")
    (search,) = audit(site, action="searched")["items"]
    assert search["actor"] == "nosy"
    assert search["facts"] == {"found": 1, "study_ids": [site.study(uid).entry_id]}
    assert "famous" not in str(audit(site)).lower()


def test_the_audit_trail_is_filtered_and_paged_and_refuses_a_filter_that_it_lacks(site):
    seen, other = site.add(AccessionNumber="SEEN"), site.add()
    for name, uid in (("ann", seen), ("bo", other), ("cy", seen)):
        site.client("viewer", name).get(f"{API}/studies/{uid}")
    wanted = {"accession_number": "SEEN", "action": "viewed", "newest_first": True, "limit": 1}
    newest = audit(site, **wanted)
    older = audit(site, **wanted, after=newest["items"][0]["id"])
    assert [event["actor"] for event in newest["items"] + older["items"]] == ["cy", "ann"]
    assert newest["has_more"]
    assert not older["has_more"]
    assert site.client().get(f"{API}/admin/audit?accession=SEEN").status_code == 422


def test_a_renewed_claim_keeps_a_colleague_from_dismissing_but_not_from_raising(site):
    held, lapsed = site.add("positive"), site.add()
    site.post(lapsed, "claim", by="ann")
    site.wait(minutes=20)
    site.post(held, "claim", by="ann")
    site.wait(minutes=20)
    assert uids(site.client("reader", "ann").post(f"{API}/claims/renew")) == [held]
    site.wait(minutes=20)
    assert site.post(held, "priority", by="bo", priority="routine", reason="x").status_code == 409
    assert site.post(held, "priority", by="bo", priority="stat").status_code == 200
    assert site.study(lapsed).claimed_by is None


@pytest.mark.parametrize("was_raised", [True, False])
def test_undoing_a_dismissal_brings_back_a_raise_only_if_there_was_one(site, was_raised):
    uid = site.add("positive")
    if was_raised:
        site.post(uid, "priority", by="bo", priority="stat")
    assert (
        site.post(uid, "priority", priority="routine", reason="x").json()["priority"] == "routine"
    )
    assert bool(site.post(uid, "restore-bump").json()["manual_priority"]) == was_raised


def disputed(site):
    uid = site.add("positive")
    site.post(uid, "report", ich=False)
    return site.study(uid).entry_id


def taken(client):
    item = client.post(f"{API}/overreads/next").json()["item"]
    return item and item["id"]


def test_an_over_read_is_held_for_one_reader_until_they_stay_away(site):
    first, second = disputed(site), disputed(site)
    ann, bo, cy = (site.client("overreader", name) for name in ("ann", "bo", "cy"))
    assert [taken(ann), taken(bo), taken(cy), taken(ann)] == [first, second, None, first]
    assert bo.post(f"{API}/overreads/{first}", json={"ich": True}).status_code == 409
    site.wait(minutes=2)
    assert taken(bo) == second
    site.wait(minutes=2)
    assert [taken(bo), taken(cy)] == [second, first]


def test_a_reader_keeps_their_over_read_while_something_else_has_it_locked(site):
    first, _second = disputed(site), disputed(site)
    ann = site.client("overreader", "ann")
    assert taken(ann) == first
    with ThreadPoolExecutor(1) as page:
        with site.database.write() as tx:
            tx.session.get(Study, first, with_for_update=True)
            renewed = page.submit(taken, ann)
            wait([renewed], timeout=0.5)
        assert renewed.result() == first


def test_only_its_reader_can_undo_an_over_read_and_then_has_it_again(site):
    first, second = disputed(site), disputed(site)
    ann, bo = (site.client("overreader", name) for name in ("ann", "bo"))
    ann.post(f"{API}/overreads/{first}", json={"ich": False})
    assert taken(ann) == second
    assert bo.post(f"{API}/overreads/{first}/undo").status_code == 404
    assert ann.post(f"{API}/overreads/{first}/undo").status_code == 204
    assert [taken(ann), taken(bo)] == [first, second]


def test_an_over_reader_is_not_led_to_a_pacs_that_holds_our_results(open_site):
    def shown(site):
        return site.client("overreader").get(f"{API}/overreads").json()["items"][0]

    disputed(open_site())
    assert shown(open_site())["accession_number"]
    sending = {"pacs_destinations": "PACS@127.0.0.1:1"}
    assert shown(open_site(**sending))["accession_number"] is None
    assert shown(open_site(**sending))["series"] is None
    linking = open_site(**sending, overread_viewer_url="https://v/{series_instance_uid}")
    assert shown(linking)["series"]["study_instance_uid"]


def test_closing_takes_only_the_studies_that_were_shown(site):
    admin, shown = site.client(), site.add()
    site.add("positive")
    before = {"performed_before": (site.now + timedelta(hours=1)).isoformat()}
    preview = admin.get(f"{API}/admin/close", params=before)
    assert uids(preview) == [shown]
    assert preview.json()["count"] == 1
    late = site.add()
    admin.post(f"{API}/admin/close", json=before | {"entry_ids": [site.study(shown).entry_id]})
    assert not site.study(shown).is_open
    assert site.study(late).is_open


def test_unscored_images_are_drawn_in_the_order_of_their_positions(site):
    images, viewer = head(size=64, thickness_mm=40), site.client("viewer")

    def pictures(sent):
        path = f"{API}/studies/{site.receive(sent)}/images"
        assert viewer.get(path).json()["count"] == len(images)
        assert viewer.get(f"{path}/{len(images)}.png").status_code == 404
        return [viewer.get(f"{path}/{n}.png").content for n in range(len(images))]

    in_order = pictures(images)
    assert len(set(in_order)) == len(images)
    assert pictures(head(size=64, thickness_mm=40, InstanceNumber=1)[::-1]) == in_order
