"""The bundle that is being served, and its replacement by a newer one."""

import gc
import time
from collections.abc import Callable
from pathlib import Path

from mlcl_plugins.clir.serving.answers import SearchBox
from mlcl_plugins.clir.serving.snapshot import snapshot, stamp
from mlcl_plugins.files.errors import InputError, describe, note, warn

_POLL_SECONDS = 0.5


class LiveBundle:
    """A request takes `box` once, so that all of its answer comes from one bundle."""

    def __init__(self, folder: Path, open_box: Callable[[Path], SearchBox]) -> None:
        self._folder, self._open_box = folder, open_box
        self._tried = stamp(folder)
        self.box = self._open(needs_checksums=False)
        _freeze_heap()

    def watch(self) -> None:
        """For ever, in a thread of its own."""
        while True:
            time.sleep(_POLL_SECONDS)
            self.refresh()

    def refresh(self) -> None:
        """Serve what is in the folder now, if it is new and whole."""
        if (now := stamp(self._folder)) == self._tried:
            return
        self._tried = now
        try:
            self.box = self._open(needs_checksums=True)
        except Exception as error:  # whatever is wrong with the new bundle, the old one is sound
            cause = describe(error) if isinstance(error, InputError | OSError) else repr(error)
            warn(f"the old bundle is still served. {cause.removeprefix('error: ')}")
        else:
            note(f"Serving the new {self._folder}.")
            _freeze_heap()

    def _open(self, *, needs_checksums: bool) -> SearchBox:
        with snapshot(self._folder, needs_checksums=needs_checksums) as copy:
            box = self._open_box(copy)
        box.warm_up()
        return box


def _freeze_heap() -> None:
    """Free the old bundle, and spare later collections the rest: they stop every request."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
