"""`mlcl clir serve`: a bundle behind HTTP."""

import importlib.util
import socket
from collections.abc import Sequence
from pathlib import Path

from mlcl_plugins.clir.serving.feedback import FeedbackFile
from mlcl_plugins.clir.serving.opensearch import EXTRA_ADVICE, EngineAddress
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.workflows.clir.search.loading import open_search_box, protect_data, require_bundle


def serve_bundle(
    bundle: Path,
    *,
    host: str,
    port: int,
    allowed_hosts: Sequence[str],
    feedback: Path | None,
    glossary: Path | None,
    max_terms: int | None,
    engine: EngineAddress | None,
) -> None:
    """Until it is interrupted."""
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
        raise InputError(f"the service {EXTRA_ADVICE}")
    import uvicorn

    from mlcl_plugins.workflows.clir.service.app import make_app

    require_bundle(bundle, "the service")
    protect_data([feedback], bundle, [glossary])
    box = open_search_box(bundle, max_terms=max_terms, glossary=glossary, engine=engine)
    with _listen(host, port) as listener:
        marks = FeedbackFile(feedback) if feedback else None
        app = make_app(box, marks, [host, *allowed_hosts])
        box.warm_up()
        if not box.can_search:
            note(f"{bundle} has no index, so only /query answers. Give --engine for the rest.")
        shown = f"[{host}]" if ":" in host else host
        note(f"Serving {bundle} at http://{shown}:{listener.getsockname()[1]}/ (Ctrl+C stops it).")
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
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
