"""Run each step that has no finished result with its present fingerprint."""

import shutil
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from mlcl_plugins.files.errors import note
from mlcl_plugins.files.permissions import set_mode
from mlcl_plugins.files.writing import protect_inputs, write_lines
from mlcl_plugins.workflows.runner import released
from mlcl_plugins.workflows.runner.jobs import Jobs
from mlcl_plugins.workflows.runner.records import (
    FOLDER,
    Entry,
    Fingerprint,
    Record,
    all_records,
    contents,
    digest,
    files_under,
)
from mlcl_plugins.workflows.runner.resuming import has_trained_to_the_end, mend_checkpoints
from mlcl_plugins.workflows.runner.run_folder import keep
from mlcl_plugins.workflows.runner.step import Command, Step


def run_steps(run: Path, steps: Iterable[Step]) -> None:
    """The caller holds RUN's lock. A step that several others need may be listed for each."""
    results: dict[str, str] = {}
    inputs: dict[Path, list[str]] = {}
    with closing(Jobs(run)) as jobs:
        for step in steps:
            if step.name in results:
                continue
            inputs |= {path: contents(path, run) for path in step.reads if path not in inputs}
            fingerprint = Fingerprint(
                step.version,
                step.settings(run),
                [inputs[path] for path in step.reads],
                {earlier.name: results[earlier.name] for earlier in step.after},
            )
            results[step.name] = _Attempt(run, step, fingerprint, jobs).result()
        jobs.warn_of_unused_columns()


class _Attempt:
    """A step that was cut short keeps its outputs and resumes. One whose fingerprint has changed,
    or whose result is damaged, starts from nothing."""

    def __init__(self, run: Path, step: Step, fingerprint: Fingerprint, jobs: Jobs) -> None:
        self._run, self._step, self._fingerprint, self._jobs = run, step, fingerprint, jobs
        self._started = run / FOLDER / f"{step.name}.started"  # exists while it is unfinished
        self._aside = run / FOLDER / f"{step.name}.replaced"  # the last finished result waits here

    def result(self) -> str:
        name = self._step.name
        protect_inputs(self._outputs(), self._step.reads)
        old = Record.read(self._run, name) or self._released_record()
        is_unchanged = old and not self._fingerprint.change_since(old.fingerprint)
        if is_unchanged and self._started.exists() and not self._was_cut_short():
            self._keep_leftovers()  # of other settings, which the user has taken back
            self._put_back()
        reason = old and (self._fingerprint.change_since(old.fingerprint) or self._damage(old))
        if old and not reason and not self._started.exists():
            note(f"[{name}] done already")
            self._jobs.skip(self._step)
            return old.result
        note(f"[{name}] again, since {reason}" if reason else f"[{name}]")
        start = time.monotonic()
        if self._was_cut_short() and not self._step.afresh:
            self._resume()
        else:
            self._start(is_finished=old is not None and not self._started.exists())
        result = self._finish(old)
        note(f"[{name}] took {time.monotonic() - start:.0f} s")
        return result

    def _outputs(self) -> list[Path]:
        """A pattern that matches nothing stands for itself, as an output that is missing."""
        outputs = []
        for name in self._step.makes:
            matches = sorted(self._run.glob(name)) if "*" in name else []
            outputs += matches or [self._run / name]
        return outputs

    def _files(self) -> list[Path]:
        """Logs and hidden files, such as a file manager leaves, are no part of a result.

        Nor is what the user puts beside the checkpoints while a training runs or is interrupted.
        """
        files = (path for path in files_under(self._outputs()) if path.suffix != ".log")
        if "save_dir" in self._fingerprint.settings:
            return [path for path in files if path.match("checkpoint*.pt")]
        return list(files)

    def _released_record(self) -> Record | None:
        if self._started.exists():
            return None
        if released.was_cut_short(self._run, self._step, self._fingerprint):
            write_lines(self._started, [self._fingerprint.digest()])
        record = released.stored_record(self._run, self._step, self._fingerprint, self._files())
        if record:
            record.write(self._run, self._step.name)
        return record

    def _damage(self, record: Record) -> str | None:
        if self._started.exists():
            return None
        if missing := [output for output in self._outputs() if not output.exists()]:
            return f"{missing[0].relative_to(self._run)} is missing"
        return record.damage(self._run)

    def _was_cut_short(self) -> bool:
        started = self._started.exists() and self._started.read_text("ascii", "replace").strip()
        return started == self._fingerprint.digest()

    def _resume(self) -> None:
        job, outputs = self._step.job, self._outputs()
        for output in outputs:
            mend_checkpoints(output)
        if not (isinstance(job, Command) and has_trained_to_the_end(job.argv(), outputs[0])):
            self._jobs.do(self._step)

    def _start(self, *, is_finished: bool) -> None:
        """The old result waits aside until its replacement exists, so bad input loses nothing."""
        if is_finished:
            for output in filter(Path.exists, self._outputs()):
                _move(output, self._aside / output.relative_to(self._run))
        else:
            self._keep_leftovers()
        write_lines(self._started, [self._fingerprint.digest()])
        try:
            self._jobs.do(self._step)
        except Exception:
            if is_finished and not any(files_under(self._outputs())):
                self._put_back()
            raise

    def _keep_leftovers(self) -> None:
        """What no finished step accounts for may be the user's."""
        for output in filter(Path.exists, self._outputs()):
            self._keep(output, "what was in its place")

    def _outputs_aside(self) -> list[Path]:
        return [path for name in self._step.makes for path in sorted(self._aside.glob(name))]

    def _put_back(self) -> None:
        for path in self._outputs_aside():
            _move(path, self._run / path.relative_to(self._aside))
        self._started.unlink()
        shutil.rmtree(self._aside, ignore_errors=True)

    def _finish(self, old: Record | None) -> str:
        files = {str(path.relative_to(self._run)): Entry.of(path) for path in self._files()}
        new = Record(self._fingerprint, files)
        if old and new.is_same_result(old):
            new.result = old.result
        else:
            new.result = digest([self._fingerprint.digest(), [e.result for e in files.values()]])
            released.outdate(self._run, self._step.name)
        self._clear_aside(is_kept=old is not None and _is_upgrade(old, new))
        new.write(self._run, self._step.name)
        self._started.unlink()
        return new.result

    def _clear_aside(self, *, is_kept: bool) -> None:
        """The new result gets the old one's mode, and the user's own files. Of the rest, only what
        a step wrote and nobody changed is deleted, and a trained model never."""
        ours = {name: e for r in all_records(self._run).values() for name, e in r.files.items()}
        for output in self._outputs_aside():
            if (new := self._run / output.relative_to(self._aside)).exists():
                set_mode(new, output=new.resolve(), like=output)
            is_deleted = not is_kept and not output.is_symlink()
            for path in _files_here(output):
                name = str(path.relative_to(self._aside))
                if name not in ours and path != output and not (self._run / name).exists():
                    _move(path, self._run / name)
                elif path.suffix == ".pt" or not (name in ours and ours[name].describes(path)):
                    is_deleted = False
            if not is_deleted:
                self._keep(output, "the earlier result")
        shutil.rmtree(self._aside, ignore_errors=True)

    def _keep(self, path: Path, what: str) -> None:
        note(f"[{self._step.name}] {what} is kept as {keep(self._run, path)}")


def _is_upgrade(old: Record, new: Record) -> bool:
    """Then the earlier result cannot be made again."""
    return old.from_release or old.fingerprint.version != new.fingerprint.version


def _files_here(output: Path) -> list[Path]:
    """Its files and links, and none that a link leads to."""
    if output.is_symlink() or not output.is_dir():
        return [output]
    return [path for child in sorted(output.iterdir()) for path in _files_here(child)]


def _move(path: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    path.rename(place)
