from tests.rig.feed import STUDY, accepted, message, order, report, request

PATH = "/api/v1/admin/unmatched"


def unmatched(site, **query):
    return site.client().get(PATH, params=query).json()


def link(site, item, uid):
    return site.client().post(f"{PATH}/{item['id']}/link", json={"study_instance_uid": uid})


def test_each_order_says_what_differs_and_two_people_cannot_be_linked(site):
    uid = site.add(IssuerOfPatientID="HOSP", PatientBirthDate="19500101", **STUDY)
    accepted(
        site,
        order(patient="P7"),
        order(ids="P1^^^SOUTH"),
        order(born="19990101"),
        order(accession="A7"),
        order(accession="A8", patient="P8"),
    )
    items = unmatched(site)["items"][::-1]
    assert [[(m["differs"], m["can_link"]) for m in item["near_misses"]] for item in items] == [
        [("patient_id", True)],
        [("issuer", False)],
        [("birth_date", False)],
        [("accession_number", True)],
        [],
    ]
    assert [link(site, item, uid).status_code for item in items[:3]] == [204, 409, 409]


def test_a_linked_order_gives_its_priority_and_later_its_report(site):
    uid = site.add("positive", **STUDY)
    accepted(site, order(priority="S", accession="A7"))
    (item,) = unmatched(site)["items"]
    assert [link(site, item, uid).status_code for _ in range(2)] == [204, 409]
    assert site.study(uid).ordered_priority == "stat"
    assert unmatched(site)["total"] == 0
    accepted(site, report("Acute subdural haematoma.", obr={"f18": "A7"}))
    assert site.listed() == []


def test_a_cleared_order_leaves_the_page_and_still_matches_its_images(site):
    accepted(site, order(priority="S"))
    (item,) = unmatched(site)["items"]
    assert site.client("reader").post(f"{PATH}/{item['id']}/clear").status_code == 403
    assert site.client().post(f"{PATH}/{item['id']}/clear").status_code == 204
    assert unmatched(site)["items"] == []
    assert unmatched(site)["stat_count"] == 0
    assert site.study(site.add(**STUDY)).priority == "stat"


def test_pages_hold_every_order_once(site):
    orders = (f"ORC|NW\r{request(f18=f'A{n}', f5='SR'[n % 2])}" for n in range(7))
    accepted(site, message("ORM^O01", *orders))
    pages = [unmatched(site, limit=3)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(unmatched(site, limit=3, cursor=cursor))
    numbers = [item["accession_number"] for page in pages for item in page["items"]]
    assert numbers == [f"A{n}" for n in reversed(range(7))]
    assert pages[0]["total"] == 7
    assert unmatched(site, stat_only=True)["total"] == 4


def test_metrics_count_the_stat_head_orders_that_wait_for_a_study(site):
    accepted(
        site,
        order(priority="S"),
        order(accession="A2"),
        order(priority="S", accession="A3", obr={"f4": "CT CHEST"}),
    )
    site.wait(seconds=90)
    metrics = site.client().get("/metrics").text
    assert "ichtriage_unmatched_stat_orders 1.0" in metrics
    assert "ichtriage_oldest_unmatched_stat_order_seconds 90.0" in metrics
    site.add(**STUDY)
    assert "ichtriage_unmatched_stat_orders 0.0" in site.client().get("/metrics").text
