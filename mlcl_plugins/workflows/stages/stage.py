"""One restartable step of a recipe."""

import shutil
import subprocess
import time
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from mlcl_plugins.files.errors import note
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.stages.fingerprint import files_under, fingerprint_of
from mlcl_plugins.workflows.stages.logs import run_logged
from mlcl_plugins.workflows.stages.marks import Marks
from mlcl_plugins.workflows.stages.resuming import has_trained_to_the_end, mend_checkpoints
from mlcl_plugins.workflows.stages.run_folder import claim_run


@dataclass(frozen=True)
class Stage:
    """A command, with a fingerprint of its arguments, its inputs and the stages before it.

    A stage that was cut short keeps its outputs and resumes; one whose fingerprint changed
    starts from nothing.
    """

    run: Path
    name: str
    command: tuple[str, ...]
    _: KW_ONLY
    family: str | None
    after: tuple[str, ...]
    reads: tuple[Path, ...]
    makes: tuple[str, ...]
    stdout: str | None
    afresh: bool

    def go(self) -> int:
        """Run the stage if it is needed, and return the exit status."""
        protect_inputs(self._outputs(), self.reads)
        fingerprint = self._fingerprint()
        claim_run(self.run, self.family)
        if self._is_done(fingerprint):
            note(f"[{self.name}] done already")
            return 0
        note(f"[{self.name}]")
        start = time.monotonic()
        try:
            if self._marks.read("started") == fingerprint and not self.afresh:
                self._resume()
            else:
                self._start(fingerprint)
        except subprocess.CalledProcessError as failure:
            return max(failure.returncode, 1)
        self._finish(fingerprint)
        note(f"[{self.name}] took {time.monotonic() - start:.0f} s")
        return 0

    @property
    def _marks(self) -> Marks:
        return Marks(self.run, self.name)

    def _outputs(self) -> list[Path]:
        return [self.run / name for name in (*self.makes, self.stdout) if name]

    def _fingerprint(self) -> str:
        earlier = [Marks(self.run, name).read("done") for name in self.after]
        return fingerprint_of(self.command, run=self.run, inputs=self.reads, earlier=earlier)

    def _is_done(self, fingerprint: str) -> bool:
        return self._marks.read("done") == fingerprint and all(map(Path.exists, self._outputs()))

    def _resume(self) -> None:
        self._marks.remove("done")
        outputs = self._outputs()
        for output in outputs:
            mend_checkpoints(output)
        if not (outputs and has_trained_to_the_end(self.command, outputs[0])):
            self._execute()

    def _start(self, fingerprint: str) -> None:
        """Stale results wait aside until their replacement exists, so bad input loses nothing."""
        earlier_result = self._marks.read("done")
        self._marks.remove("done")
        moved = self._set_aside()
        self._marks.write("started", fingerprint)
        try:
            self._execute()
        except subprocess.CalledProcessError:
            made_nothing = not any(files_under(self._outputs()))
            if earlier_result and moved and made_nothing:
                self._put_back(moved, earlier_result)
            raise

    def _execute(self) -> None:
        stdout = self.run / self.stdout if self.stdout else None
        run_logged(self.command, log_path=self.run / "logs" / f"{self.name}.log", stdout=stdout)

    def _finish(self, fingerprint: str) -> None:
        self._marks.write("done", fingerprint)
        shutil.rmtree(self._marks.path("replaced"), ignore_errors=True)

    def _set_aside(self) -> dict[Path, Path]:
        aside = self._marks.path("replaced")
        moved = {}
        for output in filter(Path.exists, self._outputs()):
            aside.mkdir(parents=True, exist_ok=True)
            moved[output] = output.rename(aside / f"{output.name}.{time.time_ns()}")
        return moved

    def _put_back(self, moved: dict[Path, Path], fingerprint: str) -> None:
        self._marks.remove("started")
        for output, place in moved.items():
            place.rename(output)
        self._marks.write("done", fingerprint)
