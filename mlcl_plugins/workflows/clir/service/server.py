"""The socket and uvicorn, with the time-outs that uvicorn lacks."""

import asyncio
import socket
import sys

import anyio.to_thread
import h11
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from mlcl_plugins.files.errors import InputError

REQUEST_SECONDS = 10.0  # for a client to send a request, or to take its answer

_IDLE_SECONDS = 5  # between the requests of one connection
_SHUTDOWN_SECONDS = 5  # for the searches that are running
_THREADS = 500  # so that searches that wait for the encoder or the engine leave room for others
_SWITCH_SECONDS = 0.0002  # Python's 5 ms would make a quick search wait behind a long one


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(
            f"cannot listen on {host}, port {port}: {cause}. Give another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener


def run(app: FastAPI, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl+C."""
    config = uvicorn.Config(
        app,
        http=TimedConnection,
        ws="none",
        lifespan="off",
        log_level="warning",
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )

    async def serve() -> None:
        anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
        await uvicorn.Server(config).serve([listener])

    sys.setswitchinterval(_SWITCH_SECONDS)
    asyncio.run(serve())


class TimedConnection(H11Protocol):
    """uvicorn's own timer starts only after an answer, and any byte from the client stops it."""

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._expire)

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if self.conn.their_state is h11.SEND_BODY:
            self.transport.abort()
        else:
            super().shutdown()

    def _restart_timer(self) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._expire)

    def _expire(self) -> None:
        is_sending = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        if is_sending or self.transport.get_write_buffer_size():
            self.transport.abort()
        elif not self.transport.is_closing():  # the client is waiting for us
            self._restart_timer()
