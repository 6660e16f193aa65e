"""One restartable step of a recipe."""

import shutil
import subprocess
import time
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from mlcl_plugins.files.errors import note
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.stages.fingerprint import files_under, fingerprint_of
from mlcl_plugins.workflows.stages.inventory import UNREADABLE, Inventory, is_readable
from mlcl_plugins.workflows.stages.logs import run_logged
from mlcl_plugins.workflows.stages.marks import Marks
from mlcl_plugins.workflows.stages.resuming import BEST, has_trained_to_the_end, mend_checkpoints
from mlcl_plugins.workflows.stages.run_folder import claim_run, keep


@dataclass(frozen=True)
class Stage:
    """A command, with a fingerprint of its arguments, its inputs and the stages before it.

    A stage that was cut short keeps its outputs and resumes; one whose fingerprint changed, or
    whose result is damaged, starts from nothing.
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
        environment = claim_run(self.run, self.family)
        finished = self._marks.read("done") == fingerprint
        if finished and not (damage := self._damage(fingerprint)):
            note(f"[{self.name}] done already")
            return 0
        note(f"[{self.name}] again, since {damage}" if finished else f"[{self.name}]")
        was_cut_short = not finished and self._marks.read("started") == fingerprint
        start = time.monotonic()
        try:
            if was_cut_short and not self.afresh:
                self._resume(environment)
            else:
                self._start(fingerprint, environment)
        except subprocess.CalledProcessError as failure:
            return max(failure.returncode, 1)
        self._finish(fingerprint)
        note(f"[{self.name}] took {time.monotonic() - start:.0f} s")
        return 0

    @property
    def _marks(self) -> Marks:
        return Marks(self.run, self.name)

    def _outputs(self) -> list[Path]:
        """A pattern that matches nothing stands for itself, as an output that is missing."""
        outputs = []
        for name in filter(None, (*self.makes, self.stdout)):
            matches = sorted(self.run.glob(name)) if "*" in name else []
            outputs += matches or [self.run / name]
        return outputs

    def _files(self) -> list[Path]:
        """Logs and hidden files, such as a file manager leaves, are no part of a result."""
        files = files_under(self._outputs())
        return [path for path in files if path.suffix != ".log" and path.name[0] != "."]

    def _fingerprint(self) -> str:
        earlier = [Marks(self.run, name).result() for name in self.after]
        return fingerprint_of(self.command, run=self.run, inputs=self.reads, earlier=earlier)

    def _damage(self, fingerprint: str) -> str | None:
        inventory = self._marks.inventory(fingerprint) or self._adopt(fingerprint)
        if missing := [output for output in self._outputs() if not output.exists()]:
            return f"{missing[0].relative_to(self.run)} is missing"
        return inventory.damage(self.run)

    def _adopt(self, fingerprint: str) -> Inventory:
        """Take the inventory of a result that has none, with what faults show without one."""
        files = self._files()
        inventory = Inventory.take(self.run, files, fingerprint)
        faulty = [path for path in files if not is_readable(path)]
        if "--save-dir" in self.command:
            faulty += [path / BEST for path in self._outputs() if path / BEST not in files]
        inventory.files |= {str(path.relative_to(self.run)): UNREADABLE for path in faulty}
        self._marks.write_inventory(inventory)
        return inventory

    def _resume(self, environment: dict[str, str]) -> None:
        self._marks.remove("done")
        outputs = self._outputs()
        for output in outputs:
            mend_checkpoints(output)
        if not (outputs and has_trained_to_the_end(self.command, outputs[0])):
            self._execute(environment)

    def _start(self, fingerprint: str, environment: dict[str, str]) -> None:
        """Stale results wait aside until their replacement exists, so bad input loses nothing."""
        earlier_result = self._marks.read("done")
        self._marks.remove("done")
        moved = self._set_aside()
        self._marks.write("started", fingerprint)
        try:
            self._execute(environment)
        except subprocess.CalledProcessError:
            made_nothing = not any(files_under(self._outputs()))
            if earlier_result and moved and made_nothing:
                self._put_back(moved, earlier_result)
            raise

    def _execute(self, environment: dict[str, str]) -> None:
        run_logged(
            self.command,
            environment,
            log_path=self.run / "logs" / f"{self.name}.log",
            stdout=self.run / self.stdout if self.stdout else None,
        )

    def _finish(self, fingerprint: str) -> None:
        inventory = Inventory.take(self.run, self._files(), fingerprint)
        if before_repair := self._marks.inventory(fingerprint):
            inventory.follow(before_repair)
        self._marks.write_inventory(inventory)
        self._clear_replaced()
        self._marks.write("done", fingerprint)

    def _clear_replaced(self) -> None:
        """A trained model is the user's to delete, even when a stage has replaced it."""
        aside = self._marks.path("replaced")
        for path in sorted(aside.glob("*")):
            name = path.stem  # without the time that it was set aside
            if name.endswith(".pt") or any(path.glob("*.pt")):
                note(f"[{self.name}] the earlier model is kept as {keep(self.run, path, name)}")
        shutil.rmtree(aside, ignore_errors=True)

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
