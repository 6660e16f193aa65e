"""The service's page, in a real browser."""

import json
import os
import shutil

import pytest
from service_fixtures import GOOD, MARKUP, QUERY, marks_in
from serving_fixtures import serving, untuned_bundle

from mlcl_plugins.api import Retriever

SENTENCE = "Ich suche eine kleine Zange aus Stahl und große Schrauben oder Muttern aus Messing"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("install chromium to test the search page")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, chromium_sandbox=os.getuid() != 0)


@pytest.fixture
def page(browser, service):
    """It fails a test whose page has an error, or loads anything from elsewhere."""
    page, faults, loaded = browser.new_page(viewport={"width": 320, "height": 568}), [], []
    page.set_default_timeout(30_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(service.url)
    yield page
    page.close()
    assert faults == [] and all(url.startswith(service.url) for url in loaded)


def wait_for(page, status):
    page.get_by_role("status").filter(has_text=status).wait_for()


def search(page, text, status="hit"):
    page.get_by_label("Query").fill(text)
    page.get_by_role("button", name="Search").click()
    wait_for(page, status)


def test_search_and_mark_by_keyboard_alone(page, service):
    page.locator("input:focus").wait_for()
    page.keyboard.type(f"{QUERY}\n")
    wait_for(page, "The best 10 hits")
    first = page.get_by_role("listitem").first
    assert first.locator("h2 mark").all_inner_texts() == ["Small", "steel", "pliers"]
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    translations = page.locator(".word").filter(has_text="stahl").locator(".term")
    terms = Retriever(service.bundle).answer(QUERY)["terms"]
    weight = next(term["weight"] for term in terms if term["source"] == "stahl")
    assert translations.first.inner_text() == f"steel {weight:.2f}"

    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "zange → pliers" in first.get_by_role("table").inner_text()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    wait_for(page, "Hit 1 is marked")
    assert marks_in(service.marks) == [[QUERY, "pliers-steel-small", "1", "1"]]

    page.get_by_role("button", name="More hits").press("Enter")
    wait_for(page, "The best 20 hits")
    assert "Marked" in first.inner_text()
    page.keyboard.type("/qqq\n")
    wait_for(page, "No document matches")
    assert page.locator(".word").inner_text().split() == ["qqq", "no", "translation"]
    page.go_back()
    wait_for(page, "The best 20 hits")
    assert page.get_by_label("Query").input_value() == QUERY
    page.reload()
    first.get_by_role("button", name="Marked", pressed=True).click()
    wait_for(page, "Hit 1 is no longer marked")
    assert marks_in(service.marks) == []


def test_a_mark_whose_reply_was_lost_is_stored_once(page, service):
    search(page, "Zange")
    page.route("**/feedback", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_role("button", name="Good hit").first.click()
    wait_for(page, "The mark was not saved")
    assert len(marks_in(service.marks)) == 1
    page.get_by_role("button", name="Try again").click()
    wait_for(page, "Hit 1 is marked")
    assert len(marks_in(service.marks)) == 1
    page.get_by_role("button", name="Marked").click()
    wait_for(page, "no longer marked")


def test_a_hit_opens_its_document_and_the_place_is_kept(page, service):
    search(page, SENTENCE)
    assert page.get_by_role("listitem").first.bounding_box()["y"] < 568 / 2
    entries = page.evaluate("history.length")
    search(page, SENTENCE)
    assert page.evaluate("history.length") == entries
    for count in range(20, 101, 10):
        page.locator("#more").dispatch_event("click")
        wait_for(page, f"The best {count} hits")
    assert "shows no more than 100" in page.locator("#end").inner_text()
    expected = Retriever(service.bundle).answer(SENTENCE, depth=100)["hits"]
    assert page.locator(".id").all_inner_texts() == [hit["id"] for hit in expected]

    link = page.get_by_role("listitem").nth(41).get_by_role("link")
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    whole = Retriever(service.bundle).document(expected[41]["id"])
    page.get_by_role("article").get_by_text(whole["text"]).wait_for()
    for step in (page.get_by_role("link", name="Back to the hits").click, page.reload):
        step()
        wait_for(page, "The best 100 hits")
        assert page.evaluate("scrollY") == place > 0


def test_languages_filters_and_links_on_a_phone(browser, help_centre, tmp_path):
    phone = {"viewport": {"width": 320, "height": 568}, "is_mobile": True, "has_touch": True}
    marks = tmp_path / "marks.tsv"
    with serving(help_centre, "--feedback", marks) as service, browser.new_page(**phone) as page:
        language, found = page.get_by_label("Language"), page.locator(".id").all_inner_texts
        page.goto(service.url)
        search(page, "Gift")
        assert language.locator(":checked").inner_text() == "Deutsch (detected)"
        assert (
            found()[0] == "poison" and page.evaluate("document.documentElement.scrollWidth") == 320
        )
        assert page.get_by_role("listitem").first.bounding_box()["y"] < 568 / 2
        language.select_option(label="English")
        wait_for(page, "1 hit")
        page.reload()
        page.get_by_role("button", name="Good hit").tap()
        wait_for(page, "Hit 1 is marked")
        assert marks.read_text().splitlines()[1].split("\t")[1::4] == ["gift", "en"]
        search(page, "compte", "No document")  # the choice holds until it is taken back
        language.select_option(label="Detect")
        wait_for(page, "3 hits")
        assert language.locator(":checked").inner_text() == "Français (detected)"
        links = dict(zip(found(), page.locator("li a").all(), strict=True))
        assert links["password"].get_attribute("href") == "https://help.example/password"
        assert links["delete"].get_attribute("href") == "https://help.example/delete"
        links["invoice"].tap()  # its url is a script
        page.get_by_role("article").get_by_text("as a PDF").wait_for()
        assert page.evaluate("window.ran") is None
        page.goto(f"{service.url}/?filter=section:billing")
        search(page, "アカウント")
        assert found() == ["invoice"] and page.get_by_text("Only section: billing.").is_visible()
        page.get_by_role("link", name="Search everything").tap()
        wait_for(page, "3 hits")


CONTRAST = """([text, ground]) => {
  const probe = document.body.appendChild(document.createElement("i"));
  const luminance = (colour) => {
    probe.style.color = colour;
    const [r, g, b] = getComputedStyle(probe).color.match(/\\d+/g).map((value) => value / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const ratio = luminance(getComputedStyle(document.querySelector(text)).color) / luminance(ground);
  return Math.max(ratio, 1 / ratio);
}"""


def test_a_word_that_is_not_found_is_explained_legibly(page):
    search(page, "Pinzette Stahl")
    page.get_by_text("1 word not found").click()
    assert "forceps: no document has this word" in page.locator("#words").inner_text()
    grounds = {"h2 mark": "match", ".weight": "bar", ".lost": "panel"}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        for text, ground in grounds.items():
            assert page.evaluate(CONTRAST, [text, f"var(--{ground})"]) >= 4.5


def test_a_correction_is_shown_without_opening_anything(browser, shop, tmp_path, write):
    bundle = untuned_bundle(
        shop.collection, tmp_path, "--dictionary", write("d.tsv", "Zange\tpliers")
    )
    with serving(bundle) as service, browser.new_page() as page:
        page.goto(service.url)
        search(page, "Zagne")
        assert page.get_by_text("Searched for zange instead of zagne.").is_visible()
        search(page, '"Zagne"', "No document")
        assert not page.locator("#corrected").is_visible()


def test_markup_stays_text_and_a_phone_needs_no_scrolling_sideways(page):
    search(page, f"Xylophon {MARKUP} {'z' * 200}")
    first = page.get_by_role("listitem").first
    assert first.locator("h2").inner_text() == f"😀 Xylophon {MARKUP}"
    assert first.locator("mark").first.inner_text() == "Xylophon"
    assert first.locator(".id").inner_text() == "<b>odd</b>"
    assert page.locator("main img, main script, main b").count() == 0
    assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 320]
    first.get_by_role("link").click()
    page.get_by_role("article").get_by_text(f"{'w' * 200} xylophon").wait_for()
    assert page.locator("main img, main script, main b").count() == 0
    assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 320]


def test_a_failure_is_shown_and_the_hits_are_kept(page):
    search(page, "   ", "Type a word")
    search(page, "Zange " * 200, "1,200 characters, and the limit is 1,000")
    search(page, "Zange")
    page.route("**/search?*", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="More hits").click()
    page.locator("#end").filter(has_text="the service did not answer.").wait_for()
    assert page.get_by_role("listitem").count() == 10
    page.clock.install()
    page.route("**/search?*", lambda route: None)  # it hangs
    search(page, "Stahl", "Searching")
    page.clock.fast_forward(21_000)
    wait_for(page, "did not answer within 20 seconds")


def test_another_sites_page_cannot_post_a_mark(browser, service):
    """The same service under another name is another origin."""
    before, page = service.marks.read_bytes(), browser.new_page(bypass_csp=True)
    page.goto(service.url.replace("127.0.0.1", "localhost") + "/health")
    with page.expect_response("**/feedback") as posted:
        send = "([url, body]) => { fetch(url, {method: 'POST', mode: 'no-cors', body}) }"
        page.evaluate(send, [f"{service.url}/feedback", json.dumps(GOOD)])
    assert posted.value.status == 403 and service.marks.read_bytes() == before
