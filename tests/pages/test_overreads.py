import re

from playwright.sync_api import expect

from tests.rig.reading_room import centre_of, click, keep_picture, wait_for_picture


def answer_all(room):
    for waiting in room.service.http.get("/api/v1/overreads").json()["items"]:
        room.service.http.post(f"/api/v1/overreads/{waiting['id']}", json={"ich": None})


def disputed(room, count):
    """Bleeds that were reported as none, and nothing else, wait for an over-read."""
    answer_all(room)
    uids = [room.add("DISPUTED", True, AccessionNumber=f"BLIND{n}") for n in range(count)]
    for uid in uids:
        room.act(uid, "report", ich=False)
    return uids


def number_shown(page):
    wait_for_picture(page)
    return page.get_by_role("definition").first.inner_text()


def test_two_over_readers_get_a_study_each_and_nothing_that_leads_to_the_models_result(room):
    disputed(room, 2)
    pages = [room.open("overreader", name) for name in ("first", "second")]
    assert len({number_shown(page) for page in pages}) == 2
    keep_picture(pages[0], "overread")
    for page in pages:
        expect(page.locator("nav a")).to_have_text(["Over-reads"])
        expect(page.locator("main")).not_to_contain_text(re.compile("BLIND|DISPUTED|key slice"))
        click(page, "Bleed")
        expect(page.locator("main")).to_contain_text("No study is waiting")


def test_a_double_click_answers_one_over_read_and_that_can_be_undone(room):
    uids = disputed(room, 2)
    page = room.open("overreader")
    number = number_shown(page)
    # A study that the outbox has locked for a moment is passed over.
    second, first = sorted(uids, key=lambda uid: room.service.study(uid)["entry_id"] == int(number))
    page.mouse.click(*centre_of(page.get_by_role("button", name="No bleed")))
    expect(page.get_by_role("definition").first).not_to_have_text(number)
    expect(page.get_by_role("button", name="No bleed")).to_be_enabled()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    click(page, "Undo")
    expect(page.get_by_role("definition").first).to_have_text(number)
    assert room.actions(first)[-2:] == ["overread", "overread_undone"]
    assert "overread" not in room.actions(second)
