"""The bundle that is being served, and its replacement by a newer one."""

import gc
import time
from collections.abc import Callable
from pathlib import Path

from mlcl_plugins.clir.serving.answers import SearchBox
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.clir.serving.snapshot import stamp
from mlcl_plugins.files.errors import InputError, describe, note, warn
from mlcl_plugins.workflows.clir.search.loading import require_bundle

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 60  # a sound bundle also fails to open while the engine is down or TMPDIR is full


class LiveBundle:
    """A request takes `box` once, so that all of its answer comes from one bundle."""

    def __init__(self, folder: Path, open_box: Callable[[], SearchBox]) -> None:
        self._folder, self._open_box = folder, open_box
        self._seen, self._retry_at, self._fault = stamp(folder), float("inf"), ""
        self._serve(open_box())

    def watch(self) -> None:
        """For ever, in a thread of its own."""
        while True:
            time.sleep(_POLL_SECONDS)
            self.refresh()

    def refresh(self) -> None:
        """Serve what is in the folder now, if it is new and whole."""
        if (now := stamp(self._folder)) == self._seen and time.monotonic() < self._retry_at:
            return
        self._seen = now
        try:
            self._serve(self._open_whole())
        except Exception as error:  # whatever is wrong with the new bundle, the old one is sound
            fault = describe(error) if isinstance(error, InputError | OSError) else repr(error)
            if fault != self._fault:
                warn(f"the old bundle is still served. {fault.removeprefix('error: ')}")
            self._retry_at, self._fault = time.monotonic() + _RETRY_SECONDS, fault
        else:
            self._retry_at, self._fault = float("inf"), ""
            note(f"Serving the new {self._folder}.")

    def _open_whole(self) -> SearchBox:
        require_bundle(self._folder, "the service")
        box = self._open_box()
        if not (isinstance(box.data, Bundle) and box.data.has_checksums):
            raise InputError(
                f"{self._folder} has no checksums, so mlcl cannot tell when it is whole. Restart "
                "the service, or make the bundle again with `mlcl clir bundle`."
            )
        return box

    def _serve(self, box: SearchBox) -> None:
        box.warm_up()
        self.box = box
        _freeze_heap()


def _freeze_heap() -> None:
    """Free the old bundle, and spare later collections the rest: they stop every request."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
