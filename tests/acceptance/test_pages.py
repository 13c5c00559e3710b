"""The pages, in Chromium. Set SCREENSHOTS to a folder to keep a picture of each."""

import os
import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rig.programs import program
from tests.rig.service import Service
from tests.rig.studies import head, store, uid_of

pytestmark = pytest.mark.xdist_group("pages")
expect.set_options(timeout=20_000)


def named(name, *args, **tags):
    identity = {
        "PatientName": f"SYNTHETIC^{name}",
        "PatientID": f"SYN-{name}",
        "AccessionNumber": f"ACC-{name}",
    }
    return head(*args, **identity | tags)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), quiet_s=0.5) as service:
        port, earlier = (
            service.start().settings.dicom_port,
            named("A", True, radius_mm=12, minutes_ago=370),
        )
        store(port, earlier)
        service.settled()
        service.http.post(f"{service.path(uid_of(earlier))}/report", json={"ich": True})
        for images in (
            named("A", True, size=512, minutes_ago=10),
            named("B", seed=1, minutes_ago=25, RequestedProcedurePriority="STAT"),
            named("C", seed=2, minutes_ago=190),
            named("D", seed=3, minutes_ago=135)[:18],
            named("E", seed=4, minutes_ago=48),
        ):
            store(port, images)
        service.settled()
        yield service


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def open_page(browser, service):
    context, faults = browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on(
        "request", lambda r: r.url.startswith((service.url, "blob:")) or faults.append(r.url)
    )

    def open_page(role="reader"):
        page = context.new_page()
        page.goto(f"{service.url}/#token={service.token(role, role)}")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield open_page
    context.close()
    assert faults == []


def keep_picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def row_of(page, name):
    return page.get_by_role("row").filter(has_text=name)


def test_a_preliminary_verdict_shows_no_volume(open_page):
    def as_preliminary(route):
        answer = route.fetch(headers={"authorization": route.request.headers["authorization"]})
        body = answer.text().replace('"is_preliminary":false', '"is_preliminary":true')
        route.fulfill(response=answer, body=body)

    page = open_page()
    page.route(re.compile("/api/v1/worklist"), as_preliminary)
    expect(row_of(page, "SYN-A")).to_contain_text(re.compile("Suspected bleed.*being measured"))
    expect(row_of(page, "SYN-A")).not_to_contain_text("; now")
    keep_picture(page, "preliminary")
    page.unroute_all(behavior="ignoreErrors")


def test_the_worklist_shows_the_order_the_wait_and_the_last_positive_in_words(open_page):
    page = open_page()
    expect(page.locator("tbody a")).to_have_text([f"SYNTHETIC, {name}" for name in "BACDE"])
    expect(row_of(page, "SYN-A")).to_contain_text(
        re.compile(r"STAT.*Suspected bleed.*positive 6 h.* ago, [\d.]+ mL; now \d+ mL")
    )
    expect(row_of(page, "SYN-D")).to_contain_text(re.compile(r"2 h 1\d min.*Not assessed"))
    assert "token" not in page.url
    keep_picture(page, "worklist")
    page.get_by_label("Search").fill("syn-c")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_label("Search").fill("")
    page.get_by_label("Triage").select_option("not_assessed")
    expect(page.locator("tbody a")).to_have_text(["SYNTHETIC, D"])


def test_a_reader_claims_reports_dismisses_and_undoes_from_the_keyboard(open_page):
    page, colleague = open_page(), open_page("viewer")
    row = row_of(page, "SYN-A")
    expect(row).to_be_visible()
    page.keyboard.type("jjc")
    expect(row_of(colleague, "SYN-A")).to_contain_text("reader")
    expect(colleague.get_by_role("button", name="Claim")).to_have_count(0)
    expect(row).to_contain_text("You")
    page.keyboard.press("d")
    page.keyboard.type("calcium\n")
    expect(row).to_contain_text("bump dismissed")
    page.keyboard.press("u")
    expect(row).to_contain_text("STAT")
    page.keyboard.type("r\n")
    expect(row).to_have_count(0)
    page.keyboard.press("u")
    expect(row).to_contain_text("STAT")


def test_the_study_opens_on_the_key_slice_and_can_be_scrolled_and_windowed(open_page):
    page = open_page()
    page.get_by_role("link", name="SYNTHETIC, A").click()
    expect(page.get_by_text(re.compile("Slice .*the key slice"))).to_contain_text(
        "Not for diagnosis"
    )
    for text in ("mL, left", "cnn3d", "kmc", "locator", "Scored: axial", "bumped"):
        expect(page.locator("main")).to_contain_text(text)
    image = page.locator(".viewer img")
    page.wait_for_function("() => document.querySelector('.viewer img').naturalWidth === 512")
    keep_picture(page, "study")
    seen = {image.screenshot()}
    for key in ("o", "ArrowUp", "4"):
        source = image.get_attribute("src")
        page.keyboard.press(key)
        expect(image).not_to_have_attribute("src", source)
        seen.add(image.screenshot())
    assert len(seen) == 4


def test_a_new_bleed_appears_by_itself_with_a_notice_and_its_text_stays_text(open_page, service):
    page = open_page()
    page.evaluate(
        """() => { window.notices = []; window.Notification = class {
            static permission = 'granted';
            static requestPermission() {}
            constructor(text) { notices.push(text); }
        }; }"""
    )
    page.get_by_label("Sound and desktop notice").check()
    expect(page).to_have_title("(1) ichtriage")
    images = head(True, thickness_mm=10, PatientName="<b>Bold</b><script>")
    store(service.settings.dicom_port, images)
    expect(row_of(page, "<b>Bold</b>")).to_contain_text("STAT")
    page.wait_for_function("() => notices.length === 1")
    service.http.post(f"{service.path(uid_of(images))}/report", json={"ich": False})


def test_an_overreader_sees_the_images_alone(open_page, service):
    images = head(True, thickness_mm=10)
    store(service.settings.dicom_port, images)
    service.settled()
    service.http.post(f"{service.path(uid_of(images))}/report", json={"ich": False})
    page = open_page("overreader")
    expect(page.locator("nav a")).to_have_text(["Over-reads"])
    expect(page.locator(".viewer img")).to_have_attribute("src", re.compile("blob:"))
    expect(page.locator("main")).not_to_contain_text(re.compile("score|key slice|Suspected", re.I))
    keep_picture(page, "overread")
    with page.expect_response(lambda response: response.status == 204):
        page.get_by_role("button", name="Bleed", exact=True).click()


def test_outcomes_are_charted_and_exported(open_page, service):
    images = head(minutes_ago=500, thickness_mm=10)
    store(service.settings.dicom_port, images)
    service.settled()
    service.http.post(f"{service.path(uid_of(images))}/report", json={"ich": False})
    page = open_page()
    page.get_by_role("link", name="Outcomes").click()
    expect(page.locator("main")).to_contain_text("Permutation test")
    expect(page.locator("svg.chart")).to_have_count(3)
    keep_picture(page, "outcomes")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert images[0].AccessionNumber in download.value.path().read_text()


def test_an_admin_switches_shadow_mode_and_everyone_sees_it(open_page):
    admin, reader = open_page("admin"), open_page()
    admin.get_by_role("link", name="Admin").click()
    admin.get_by_role("button", name="Switch to shadow mode").click()
    expect(reader.get_by_role("alert")).to_contain_text("Shadow mode")
    keep_picture(admin, "admin")
    admin.get_by_role("button", name="Go live").click()
    expect(reader.get_by_role("alert")).to_be_empty()


def test_the_page_says_when_contact_is_lost_or_scoring_is_down(open_page, service):
    page = open_page()
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("No contact")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_empty()
    service.process.send_signal(signal.SIGSTOP)  # So that it cannot restart the worker yet.
    service.child("worker").terminate()
    expect(page.get_by_role("alert")).to_contain_text("Scoring is down")
    service.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_empty()


def test_a_wrong_token_leads_to_the_sign_in_form(browser, service):
    page = browser.new_page()
    page.goto(f"{service.url}/#token=wrong")
    expect(page.locator("main")).to_contain_text("unknown, expired or revoked")
    page.get_by_label("Token").fill(service.token("typist", "viewer"))
    page.keyboard.press("Enter")
    expect(row_of(page, "SYN-B")).to_be_visible()
    page.close()
