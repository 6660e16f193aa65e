"""What a real OpenSearch will not show on demand, from a stand-in for an engine."""

import base64
import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from commands import mlcl_error
from fastapi.testclient import TestClient

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.serving.opensearch import EngineAddress, _connect
from mlcl_plugins.workflows.clir.search.loading import open_search_box
from mlcl_plugins.workflows.clir.service.app import make_app


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Only a test that asks for it times out, even on a busy machine."""
    monkeypatch.setenv("MLCL_ENGINE_TIMEOUT", "300")


@contextlib.contextmanager
def stand_in(respond):
    """`respond` takes a request, and gives a status, a type and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, kind, body = respond(self)
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(body.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


FIELDS = 200, "application/json", json.dumps({"fields": {"text": {"text": {}}}})


def fault(bundle, url):
    return mlcl_error("clir", "search", bundle, "--query", "Zange", "--engine", url, "--index", "i")


def test_an_engine_that_is_down_or_slow(bundle, monkeypatch):
    monkeypatch.setenv("MLCL_ENGINE_TIMEOUT", "0.2")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert f"the engine at {url} cannot be reached" in fault(bundle, url)
        silent.listen()
        assert "did not answer within 0.2 s" in fault(bundle, url)
    monkeypatch.setenv("MLCL_ENGINE_TIMEOUT", "soon")
    assert "MLCL_ENGINE_TIMEOUT is 'soon'" in fault(bundle, url)


def test_credentials_come_from_the_environment_and_are_never_shown(bundle, monkeypatch):
    wanted = "Basic " + base64.b64encode("anna:gehe:im-pä-пароль".encode()).decode()
    refusal = 401, "text/plain", "Unauthorized"
    with stand_in(lambda got: FIELDS if got.headers["Authorization"] == wanted else refusal) as url:
        assert "Set MLCL_ENGINE_USER and MLCL_ENGINE_PASSWORD" in fault(bundle, url)
        assert "gehe" not in fault(bundle, url.replace("//", "//anna:geheim@"))
        monkeypatch.setenv("MLCL_ENGINE_USER", "anna")
        monkeypatch.setenv("MLCL_ENGINE_PASSWORD", "gehe:im-pä-пароль")
        Retriever(bundle, engine=url, index="i")
        monkeypatch.setenv("MLCL_ENGINE_API_KEY", "a2V5")
        assert "Unset one" in fault(bundle, url)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://localhost", "http://localhost:80"),
        ("https://localhost/", "https://localhost:443"),
        ("http://[::1]/search", "http://[::1]:80/search"),
        ("http://localhost:9200", "http://localhost:9200"),
    ],
)
def test_an_address_without_a_port_has_that_of_its_scheme(url, expected):
    """Making a client sends nothing."""
    connection = _connect(url, 1).transport.get_connection()
    assert connection.host + connection.url_prefix == expected


def reply(status, body):
    return status, "application/json", json.dumps(body)


def test_elasticsearch_as_its_specification_describes_it(bundle, monkeypatch):
    """A key with the `read` privilege may not see mappings, and nested values come grouped."""

    def respond(request):
        if request.headers["Authorization"] != "ApiKey aWQ6a2V5":
            return reply(401, {"error": {"type": "security_exception"}})
        if request.path.startswith("/i/_field_caps"):
            return reply(200, {"fields": {"parts": {"nested": {}}, "parts.body": {"text": {}}}})
        if request.path.startswith("/i/_mapping"):
            return reply(403, {"error": {"type": "security_exception"}})
        fields = {"title": ["Tool"], "parts": [{"body": ["Pliers"]}, {"body": ["of steel"]}]}
        return reply(200, {"hits": {"hits": [{"_id": "1", "_score": 2.0, "fields": fields}]}})

    with stand_in(respond) as url:
        assert "or MLCL_ENGINE_API_KEY" in fault(bundle, url)
        monkeypatch.setenv("MLCL_ENGINE_API_KEY", "aWQ6a2V5\n")
        retriever = Retriever(bundle, engine=url, index="i", field="parts.body")
        (hit,) = retriever.answer("Zange")["hits"]
    assert (hit["title"], hit["snippet"]) == ("Tool", "Pliers of steel")


def test_an_old_engine_searches_but_is_refused_by_the_service(bundle):
    def respond(request):
        if "include_named_queries_score" in request.path:
            reason = "request [/i/_search] contains unrecognized parameter: "
            cause = {"reason": f"{reason}[include_named_queries_score]"}
            return reply(400, {"error": {"root_cause": [cause], "type": "illegal_argument"}})
        return reply(200, {"hits": {"hits": []}}) if "_search" in request.path else FIELDS

    with stand_in(respond) as url:
        assert Retriever(bundle, engine=url, index="i").answer("Zange")["hits"] == []
        message = mlcl_error("clir", "serve", bundle, "--port=0", "--engine", url, "--index", "i")
    assert "too old" in message and "OpenSearch 2.13" in message


@pytest.mark.parametrize(
    "reply",
    [(200, "text/html", "<p>hi"), (404, "text/html", "no"), (200, "application/json", "{}")],
)
def test_a_server_that_is_no_engine(bundle, reply):
    with stand_in(lambda _: reply) as url:
        assert "does not answer as OpenSearch does" in fault(bundle, url)
        assert "no secure connection" in fault(bundle, url.replace("http", "https"))
        assert "is no address" in fault(bundle, url.removeprefix("http://"))


def test_the_service_outlives_its_engine(bundle):
    replies = [FIELDS, reply(200, {}), reply(500, {}), reply(200, {"count": 7})]
    with stand_in(lambda _: replies.pop(0)) as url:
        box = open_search_box(bundle, engine=EngineAddress(url, "i", "text"))
        client = TestClient(make_app(lambda: box, None, ["testserver"]))
        failed = client.get("/search?q=Zange")
        assert failed.status_code == 503 and "failed with 'status 500'" in failed.json()["detail"]
        assert client.get("/health").json()["documents"] == 7
