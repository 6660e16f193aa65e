"""The service, and its page in a real browser."""

import contextlib
import json
import os
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import uvicorn
from commands import mlcl, mlcl_error
from fastapi import FastAPI
from serving_fixtures import serving, untuned_bundle

from mlcl_plugins.api import Retriever
from mlcl_plugins.workflows.clir.service import server

QUERY = "kleine Zange aus Stahl"
SENTENCE = "Ich suche eine kleine Zange aus Stahl und große Schrauben oder Muttern aus Messing"
MARKUP = "<img src=x onerror='window.ran=1'></li><script>window.ran=1</script>"
GOOD = {"query": QUERY, "document": "pliers-steel-small", "position": 1}


@pytest.fixture(scope="module")
def service(bundle, shop, tmp_path_factory):
    """The sample, and a document of markup with a word too long for a phone."""
    root = tmp_path_factory.mktemp("service")
    odd = {"_id": "<b>odd</b>", "title": f"😀 Xylophon {MARKUP}", "text": f"{'w' * 200} xylophon"}
    corpus = (shop.collection / "corpus.jsonl").read_text("utf-8")
    (root / "corpus.jsonl").write_text(corpus + json.dumps(odd) + "\n", "utf-8")
    mlcl("clir", "bundle", bundle, "--documents", root / "corpus.jsonl", "--out", root / "bundle")
    (root / "glossary.tsv").write_text("source\ttarget\nPinzette\tforceps\n")
    options = ["--feedback", root / "marks.tsv", "--allow-host", "search.example"]
    options += ["--glossary", root / "glossary.tsv"]
    with serving(root / "bundle", *options) as running, client_of(running) as running.client:
        running.bundle, running.marks = root / "bundle", root / "marks.tsv"
        yield running


def client_of(service):
    return httpx.Client(base_url=service.url, timeout=120, trust_env=False)


def marks_in(path):
    return [line.split("\t")[:4] for line in path.read_text().splitlines()[1:]]


def test_it_listens_on_loopback_and_answers_as_the_retriever(service):
    retriever, get = Retriever(service.bundle), service.client.get
    assert service.url.startswith("http://127.0.0.1:")
    assert get("/health").json()["documents"] == 241
    expected = json.loads(json.dumps(retriever.answer(QUERY, depth=3)))
    assert get("/search", params={"q": QUERY, "k": 3}).json() == expected
    later = get("/search", params={"q": QUERY, "k": 2, "offset": 1}).json()
    assert later["hits"] == expected["hits"][1:]
    assert get("/documents/<b>odd</b>").json() == retriever.document("<b>odd</b>")
    query = get("/query", params={"q": QUERY, "field": "body"}).json()
    assert query == retriever.engine_query(QUERY, field="body")
    for text in ("", "%00", "%ff%fe", "%ed%a0%80", "a" * 1000):
        assert get(f"/search?q={text}").status_code == 200


def test_many_clients_get_the_answers_of_one(service, sample_queries):
    def ask(text):
        return service.client.get("/search", params={"q": text, "explain": True}).json()

    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, sample_queries))
    assert together == list(map(ask, sample_queries)) and all(each["hits"] for each in together)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/search", 422, "q: Field required"),
        (f"/search?q={'a' * 1001}", 422, "q: String should have at most 1000"),
        ("/search?q=a&k=101", 422, "k: Input should be less than or equal to 100"),
        ("/search?q=a&k=0", 422, "k: "),
        ("/search?q=a&k=ten", 422, "k: "),
        ("/query?q=a&field=", 422, "field: "),
        ("/search?q=a&page=2", 422, "page: there is no such parameter"),
        ("/query?q=a&k=2", 422, "k: there is no such parameter"),
        ("/health?deep=1", 422, "deep: there is no such parameter"),
        ("/static/base.html", 404, "Not Found"),
        ("/search?q=a&offset=-1", 422, "offset: "),
        ("/documents/absent", 404, "no document has the id 'absent'"),
        ("/feedback?query=Zange", 422, "Mlcl-Visitor: Field required"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_its_cause(service, path, status, cause):
    response = service.client.get(path)
    assert response.status_code == status and cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"headers": {"Origin": "http://other.example"}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
        ({"headers": {"Sec-Fetch-Site": "same-site"}}, 403),
        ({"headers": {"Host": "other.example", "Origin": "http://other.example"}}, 400),
        ({"headers": {"Content-Type": "text/plain"}}, 415),
        ({"content": json.dumps(GOOD | {"query": "a" * 30_000})}, 413),
        ({"content": json.dumps(GOOD | {"document": "absent"})}, 422),
        ({"content": json.dumps(GOOD | {"query": " = "})}, 422),
        ({"content": json.dumps(GOOD | {"document": "\ud800"})}, 422),
        ({"content": json.dumps(GOOD | {"position": 0})}, 422),
        ({"content": "{"}, 422),
    ],
)
def test_a_bad_or_foreign_mark_is_refused(service, changes, status):
    before = service.marks.read_bytes()
    headers = {"Content-Type": "application/json"} | changes.get("headers", {})
    content = changes.get("content", json.dumps(GOOD))
    response = service.client.post("/feedback", content=content, headers=headers)
    assert response.status_code == status and response.json()["detail"]
    assert service.marks.read_bytes() == before


def test_a_visitor_sees_and_withdraws_only_their_own_marks(service):
    client, hit = service.client, {"query": QUERY, "document": GOOD["document"]}
    anna, ben = ({"Mlcl-Visitor": name * 8} for name in ("anna", "ben"))

    def marked(visitor):
        return client.get("/feedback", params={"query": QUERY}, headers=visitor).json()["documents"]

    for _ in range(2):
        assert client.post("/feedback", json=GOOD, headers=anna).status_code == 204
    assert (marked(anna), marked(ben)) == ([GOOD["document"]], [])
    for headers, status in ((ben, 204), ({}, 422), (anna | {"Origin": "null"}, 403)):
        assert client.delete("/feedback", params=hit, headers=headers).status_code == status
        assert len(marks_in(service.marks)) == 1
    assert client.delete("/feedback", params=hit, headers=anna).status_code == 204
    assert marked(anna) == marks_in(service.marks) == []


def test_an_allowed_name_is_served(service):
    assert service.client.get("/", headers={"Host": "Search.Example:443"}).status_code == 200


def test_an_acknowledged_mark_survives_a_kill(bundle, tmp_path):
    with serving(bundle, "--feedback", tmp_path / "marks.tsv") as own, client_of(own) as client:
        assert client.post("/feedback", json=GOOD).status_code == 204
        own.process.kill()
    assert marks_in(tmp_path / "marks.tsv") == [[QUERY, "pliers-steel-small", "1", "1"]]


def half_sent(port):
    """Connections that stop before a request, in its head and in its body."""
    head = b"POST /feedback HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connections = []
    for sent in (b"", head, head + b"Content-Length: 100\r\n\r\n{"):
        connections.append(socket.create_connection(("127.0.0.1", port), timeout=60))
        connections[-1].sendall(sent)
    return connections


def test_half_sent_requests_time_out_and_slow_answers_do_not(monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 0.5)
    app, release = FastAPI(), threading.Event()
    app.get("/slow")(lambda: release.wait(60))

    @app.post("/feedback")
    def wait_for_the_body(body: dict): ...

    running = uvicorn.Server(uvicorn.Config(app, http=server.TimedConnection, log_config=None))
    with server.listen("127.0.0.1", 0) as listener, ThreadPoolExecutor(2) as pool:
        port = listener.getsockname()[1]
        pool.submit(running.run, [listener])
        try:
            slow = pool.submit(httpx.get, f"http://127.0.0.1:{port}/slow", trust_env=False)
            for connection in half_sent(port) + half_sent(port):
                with connection, contextlib.suppress(ConnectionResetError):
                    assert connection.recv(1) == b""
            time.sleep(0.6)
            release.set()
            assert slow.result().json() is True
        finally:
            running.should_exit = True
            release.set()


def test_a_new_bundle_is_served_and_sigterm_stops_the_service(bundle, write, tmp_path):
    served = shutil.copytree(bundle, tmp_path / "served")
    documents = write("new.tsv", "id\ttext", "only\tpliers")
    with serving(served) as own, client_of(own) as client:
        mlcl("clir", "bundle", bundle, "--documents", documents, "--out", served)
        assert own.process.stderr.readline() == f"Serving the new {served}.\n"
        waiting = half_sent(httpx.URL(own.url).port)
        assert [hit["id"] for hit in client.get("/search?q=Zange").json()["hits"]] == ["only"]
        own.process.terminate()
        assert own.process.wait(60) == -signal.SIGTERM and own.process.stderr.read() == ""
        for connection in waiting:
            connection.close()


def test_it_says_why_it_cannot_start(shop, bundle):
    assert "needs a bundle" in mlcl_error("clir", "serve", shop.data)
    for inside in (bundle / "model.json", bundle / "marks.tsv"):
        assert "lies inside the bundle" in mlcl_error("clir", "serve", bundle, "--feedback", inside)
    assert not (bundle / "marks.tsv").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = mlcl_error("clir", "serve", bundle, "--port", taken.getsockname()[1])
    assert "already in use. Give another --port" in message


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
