"""The service, asked over HTTP."""

import contextlib
import json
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
from service_fixtures import GOOD, QUERY, client_of, marks_in
from serving_fixtures import serving

from mlcl_plugins.api import Retriever
from mlcl_plugins.workflows.clir.service import server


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
