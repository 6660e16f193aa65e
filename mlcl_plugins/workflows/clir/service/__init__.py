"""`mlcl clir serve`: a bundle behind HTTP."""

import functools
import threading
from collections.abc import Sequence
from pathlib import Path

from mlcl_plugins.clir.serving.feedback import FeedbackFile
from mlcl_plugins.clir.serving.opensearch import EngineAddress
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.clir.search.loading import open_search_box, require_bundle
from mlcl_plugins.workflows.clir.service.app import make_app
from mlcl_plugins.workflows.clir.service.live import LiveBundle
from mlcl_plugins.workflows.clir.service.server import listen, run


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
    require_bundle(bundle, "the service")
    if feedback and feedback.resolve().is_relative_to(bundle.resolve()):
        raise InputError(
            f"{feedback} lies inside the bundle, so users' queries would be copied with it, or "
            "lost when it is replaced. Give --feedback a path outside it."
        )
    protect_inputs([feedback], [bundle, glossary])
    open_box = functools.partial(
        open_search_box, bundle, max_terms=max_terms, glossary=glossary, engine=engine
    )
    with listen(host, port) as listener:
        marks = FeedbackFile(feedback) if feedback else None
        live = LiveBundle(bundle, open_box)
        app = make_app(lambda: live.box, marks, [host, *allowed_hosts])
        if not live.box.can_search:
            note(f"{bundle} has no index, so only /query answers. Give --engine for the rest.")
        shown = f"[{host}]" if ":" in host else host
        note(f"Serving {bundle} at http://{shown}:{listener.getsockname()[1]}/ (Ctrl+C stops it).")
        threading.Thread(target=live.watch, daemon=True).start()
        run(app, listener)
