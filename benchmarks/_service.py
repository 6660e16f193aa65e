"""Start `mlcl clir serve`, and ask it."""

import http.client
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import psutil
from _clir_commands import environment


@contextmanager
def service(bundle: Path) -> Iterator[tuple[int, psutil.Process]]:
    """Its port and its process."""
    command = ["mlcl", "clir", "serve", str(bundle), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment()) as process:
        try:
            assert process.stderr
            said = ""
            while not (port := re.search(r"Serving .*:(\d+)/", said)):
                said += (line := process.stderr.readline())
                if not line:
                    raise RuntimeError(f"the service did not start: {said}")
            yield int(port[1]), psutil.Process(process.pid)
        finally:
            process.kill()


class Client:
    """One connection, which stays open."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def search(self, query: str, k: int = 10, *, may_be_refused: bool = False) -> bytes:
        self._connection.request("GET", f"/search?{urlencode({'q': query, 'k': k})}")
        response = self._connection.getresponse()
        body = response.read()
        if response.status != 200 and not (may_be_refused and response.status == 422):
            raise OSError(f"status {response.status}: {body!r}")
        return body
