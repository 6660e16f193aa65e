import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from _download import download

from mlcl_plugins.files.errors import InputError

WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n0123456789"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n01234\r\n"
ABSENT = b"HTTP/1.1 404 Not Found\r\n\r\n"


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Download from a server that has one answer to give, and hangs up after it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(server.answer)

    def fetch(answer):
        server.answer = answer
        return download(f"http://127.0.0.1:{server.server_port}/file", Path("file"))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield fetch
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(WHOLE[:-4], "cut short"), (CHUNKED, "cut short"), (b"", "closed"), (ABSENT, "Not Found")],
)
def test_a_failed_download_is_not_kept_and_a_whole_one_is(fetch, answer, cause):
    with pytest.raises(InputError, match=cause):
        fetch(answer)
    assert fetch(WHOLE).read_text() == fetch(ABSENT).read_text() == "0123456789"


def test_a_file_cut_in_the_cache_is_fetched_again(fetch):
    fetch(WHOLE).write_text("012")
    with pytest.raises(InputError):
        fetch(ABSENT)
    assert fetch(WHOLE).read_text() == "0123456789"


def test_what_the_first_release_cached_serves_until_it_can_be_fetched_again(
    fetch, tmp_path, capsys
):
    (tmp_path / "mlcl").mkdir()
    (tmp_path / "mlcl" / "file").write_text("012")
    assert fetch(ABSENT).read_text() == "012"
    assert "cannot be checked" in capsys.readouterr().err
    assert fetch(WHOLE).read_text() == "0123456789"
