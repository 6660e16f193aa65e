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
from serving_fixtures import serving

from mlcl_plugins.api import Retriever
from mlcl_plugins.workflows.clir.service import server

QUERY = "kleine Zange aus Stahl"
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
    options = ["--feedback", root / "marks.tsv", "--allow-host", "search.example"]
    with serving(root / "bundle", *options) as running, client_of(running) as running.client:
        running.bundle, running.marks = root / "bundle", root / "marks.tsv"
        yield running


def client_of(service):
    return httpx.Client(base_url=service.url, timeout=120, trust_env=False)


def test_it_listens_on_loopback_and_answers_as_the_retriever(service):
    retriever, get = Retriever(service.bundle), service.client.get
    assert service.url.startswith("http://127.0.0.1:")
    assert get("/health").json()["documents"] == 241
    expected = json.loads(json.dumps(retriever.answer(QUERY, depth=3)))
    assert get("/search", params={"q": QUERY, "k": 3}).json() == expected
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
        ("/feedback", 405, "Not Allowed"),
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


def test_an_allowed_name_is_served(service):
    assert service.client.get("/", headers={"Host": "Search.Example:443"}).status_code == 200


def test_an_acknowledged_mark_survives_a_kill(bundle, tmp_path):
    with serving(bundle, "--feedback", tmp_path / "marks.tsv") as own, client_of(own) as client:
        assert client.post("/feedback", json=GOOD).status_code == 204
        own.process.kill()
    assert (tmp_path / "marks.tsv").read_text().splitlines() == [
        "query\tdocument\tclicks\tposition",
        f"{QUERY}\tpliers-steel-small\t1\t1",
    ]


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
    page, faults, loaded = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(service.url)
    yield page
    page.close()
    assert faults == [] and all(url.startswith(service.url) for url in loaded)


def wait_for(page, status):
    page.get_by_role("status").filter(has_text=status).wait_for()


def test_search_and_mark_by_keyboard_alone(page, service):
    page.locator("input:focus").wait_for()
    page.keyboard.type(f"{QUERY}\n")
    wait_for(page, "The best 10 hits")
    first = page.get_by_role("listitem").first
    assert first.locator("h3 mark").all_inner_texts() == ["Small", "steel", "pliers"]
    translations = page.locator(".word").filter(has_text="stahl").locator(".term")
    terms = Retriever(service.bundle).answer(QUERY)["terms"]
    weight = next(term["weight"] for term in terms if term["source"] == "stahl")
    assert translations.first.inner_text() == f"steel {weight:.2f}"

    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "zange → pliers" in first.get_by_role("table").inner_text()
    for key in ("Tab", "Enter", "Enter"):
        page.keyboard.press(key)
    wait_for(page, "Hit 1 is marked")
    assert service.marks.read_text().splitlines()[1:] == [f"{QUERY}\tpliers-steel-small\t1\t1"]

    page.get_by_role("button", name="More hits").press("Enter")
    wait_for(page, "The best 20 hits")
    assert "Marked" in first.inner_text()
    page.keyboard.type("/qqq\n")
    wait_for(page, "No document matches")
    assert page.locator(".word").inner_text().split() == ["qqq", "no", "translation"]
    page.go_back()
    wait_for(page, "The best 10 hits")
    assert page.get_by_label("Query").input_value() == QUERY


def test_markup_stays_text_and_a_phone_needs_no_scrolling_sideways(page):
    page.get_by_label("Query").fill(f"Xylophon {MARKUP} {'z' * 200}")
    page.get_by_role("button", name="Search").click()
    wait_for(page, "hit")
    first = page.get_by_role("listitem").first
    assert first.locator("h3").inner_text() == f"😀 Xylophon {MARKUP}"
    assert first.locator("mark").first.inner_text() == "Xylophon"
    assert first.locator(".id").inner_text() == "<b>odd</b>"
    assert page.locator("main img, main script, main b").count() == 0
    assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 360]


def test_a_failure_is_shown(page, service):
    page.goto(f"{service.url}/?q={'a' * 1001}")
    wait_for(page, "at most 1000 characters")
    page.goto(f"{service.url}/?q=Zange")
    wait_for(page, "hits")
    page.route("**/feedback", lambda route: route.abort())
    page.get_by_role("button", name="Good hit").first.click()
    wait_for(page, "The mark was not saved")


def test_another_sites_page_cannot_post_a_mark(browser, service):
    """The same service under another name is another origin."""
    before, page = service.marks.read_bytes(), browser.new_page(bypass_csp=True)
    page.goto(service.url.replace("127.0.0.1", "localhost") + "/health")
    with page.expect_response("**/feedback") as posted:
        send = "([url, body]) => { fetch(url, {method: 'POST', mode: 'no-cors', body}) }"
        page.evaluate(send, [f"{service.url}/feedback", json.dumps(GOOD)])
    assert posted.value.status == 403 and service.marks.read_bytes() == before
