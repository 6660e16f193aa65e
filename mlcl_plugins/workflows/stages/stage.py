"""One restartable step of a recipe."""

import hashlib
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
import zipfile
from collections import deque
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from mlcl_plugins import __version__
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.writing import (
    MANIFEST,
    RUN_KIND,
    claim_folder,
    copy_whole,
    protect_inputs,
    whole_file,
    write_json,
    write_lines,
)

_LOG_RECORD = re.compile(r"\d{4}-\d\d-\d\d [\d:]+ \| \w+ \| (\S+) \| (.*)")
_WORKER_PREFIX = re.compile(r"^\[rank\d+\]: ")
_PROGRESS_LOGGERS = ("train_inner", "valid")
_UNINFORMATIVE = re.compile(
    r" \| (wps|ups|wpb|bsz|lr|wall|train_wall|gnorm|clip|best_\w+) \S+"
    r"|, (wps|ups|wpb|bsz|lr|wall|train_wall|gnorm|clip)=[^,]+"
)


@dataclass(frozen=True)
class Stage:
    """A command, with a fingerprint of its arguments, its inputs and the stages before it.

    RUN/.stages/NAME.started and NAME.done hold that fingerprint. A stage that was cut short
    keeps its outputs and resumes; one whose fingerprint changed starts from nothing.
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
        outputs = [self.run / name for name in (*self.makes, self.stdout) if name]
        protect_inputs(outputs, self.reads)
        fingerprint = self._fingerprint()
        self._claim_run_folder()
        if self._mark(self.name, "done") == fingerprint and all(p.exists() for p in outputs):
            note(f"[{self.name}] done already")
            return 0
        finished = self._mark(self.name, "done")
        self._mark_path(self.name, "done").unlink(missing_ok=True)
        resuming = self._mark(self.name, "started") == fingerprint and not self.afresh
        moved = {}
        if resuming:
            for output in outputs:
                _drop_damaged_checkpoints(output)
        else:
            moved = self._set_aside(outputs)
            write_lines(self._mark_path(self.name, "started"), [fingerprint])
        note(f"[{self.name}]")
        start = time.monotonic()
        try:
            if not (resuming and self._has_trained_to_the_end(outputs)):
                self._execute()
        except subprocess.CalledProcessError as failure:
            if finished and moved and not any(map(Path.is_file, _with_contents(outputs))):
                self._put_back(moved, finished)
            return failure.returncode if failure.returncode > 0 else 1
        write_lines(self._mark_path(self.name, "done"), [fingerprint])
        shutil.rmtree(self._mark_path(self.name, "replaced"), ignore_errors=True)
        note(f"[{self.name}] took {time.monotonic() - start:.0f} s")
        return 0

    def _claim_run_folder(self) -> None:
        manifest = claim_folder(self.run, kind=RUN_KIND)
        if self.family and "family" not in manifest:
            write_json(self.run / MANIFEST, manifest | {"family": self.family})
        elif self.family and manifest["family"] != self.family:
            raise InputError(
                f"{self.run} holds results of the {manifest['family']} recipe, which this one "
                "would overwrite. Choose another RUN."
            )

    def _fingerprint(self) -> str:
        files = []
        for source in self.reads:
            if not source.exists():
                raise InputError(f"{source}: no such file or folder. Check the path.")
            if not (source.is_file() or source.is_dir()):
                raise InputError(f"{source} is a pipe, which a rerun cannot read. Save it first.")
            holds_run = self.run.resolve().is_relative_to(source.resolve())
            for path in filter(Path.is_file, _with_contents([source])):
                if not (holds_run and path.resolve().is_relative_to(self.run.resolve())):
                    with open(path, "rb") as stream:
                        digest = hashlib.file_digest(stream, "sha256").hexdigest()
                    # In a folder, a file's name says what it is.
                    files.append(
                        digest if path == source else f"{path.relative_to(source)} {digest}"
                    )
        earlier = [self._mark(name, "done") for name in self.after]
        # RUN and the inputs may be moved, or spelled another way, between runs.
        inputs = {os.path.normpath(path): f"INPUT{n}" for n, path in enumerate(self.reads)}
        run = re.compile(f"^{re.escape(str(self.run))}(?=/|$)")
        words = map(os.path.normpath, self.command)
        command = [inputs.get(word) or run.sub("RUN", word) for word in words]
        content = json.dumps([__version__, command, files, earlier])
        return hashlib.sha256(content.encode()).hexdigest()

    def _mark_path(self, name: str, state: str) -> Path:
        return self.run / ".stages" / f"{name}.{state}"

    def _mark(self, name: str, state: str) -> str | None:
        path = self._mark_path(name, state)
        return path.read_text().strip() if path.exists() else None

    def _set_aside(self, outputs: list[Path]) -> dict[Path, Path]:
        """Keep stale results until their replacement exists, so that bad input loses nothing."""
        aside = self._mark_path(self.name, "replaced")
        moved = {path: aside / f"{path.name}.{time.time_ns()}" for path in outputs if path.exists()}
        for output, place in moved.items():
            aside.mkdir(parents=True, exist_ok=True)
            output.rename(place)
        return moved

    def _put_back(self, moved: dict[Path, Path], fingerprint: str) -> None:
        """The command failed before it made anything, so the earlier result stands."""
        self._mark_path(self.name, "started").unlink()
        for output, place in moved.items():
            place.rename(output)
        write_lines(self._mark_path(self.name, "done"), [fingerprint])

    def _has_trained_to_the_end(self, outputs: list[Path]) -> bool:
        """Resumed at its --max-update, fairseq would train one update more."""
        limits = [
            value for flag, value in itertools.pairwise(self.command) if flag == "--max-update"
        ]
        if not (limits and outputs and (last := outputs[0] / "checkpoint_last.pt").exists()):
            return False
        from mlcl_plugins.files.checkpoints import load_plain_values  # torch is slow to load

        history = load_plain_values(last)["optimizer_history"]
        return history[-1]["num_updates"] >= int(limits[-1]) > 0

    def _execute(self) -> None:
        """Log everything, and show our own messages and the gist of fairseq's progress."""
        log_path = self.run / "logs" / f"{self.name}.log"
        log_path.parent.mkdir(exist_ok=True)
        hidden: deque[str] = deque(maxlen=12)
        explained = False
        with ExitStack() as stack:
            log = stack.enter_context(open(log_path, "a", encoding="utf-8", buffering=1))
            log.write(f"$ {shlex.join(self.command)}\n")
            kept = stack.enter_context(whole_file(self.run / self.stdout)) if self.stdout else None
            process = subprocess.Popen(
                self.command,
                stdout=kept or subprocess.PIPE,
                stderr=subprocess.PIPE if kept else subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"PYTHONUNBUFFERED": "1"},
            )
            for line in stack.enter_context(process).stdout or process.stderr or ():
                log.write(line)
                text = _WORKER_PREFIX.sub("", line.rstrip())
                is_error = text.lower().startswith("error: ")
                if not (shown := self._gist(text)):
                    hidden.append(line)
                elif not (is_error and explained):  # every worker meets the same fault
                    print(f"  {shown}", file=sys.stderr, flush=True)
                explained |= is_error
            if process.wait():
                if not explained:
                    note(f"{''.join(hidden)}error: stage {self.name} failed. See {log_path}.")
                raise subprocess.CalledProcessError(process.returncode, self.command)

    def _gist(self, line: str) -> str | None:
        if record := _LOG_RECORD.match(line):
            logger, message = record.groups()
            if logger in _PROGRESS_LOGGERS or logger.startswith("mlcl"):
                return _UNINFORMATIVE.sub("", message)
            return None
        from_fairseq = Path(self.command[0]).name.startswith(("fairseq", "torchrun"))
        return line if not from_fairseq or line.startswith(("error: ", "warning: ")) else None


def _with_contents(paths: list[Path]) -> list[Path]:
    """The paths and all that is under them, through symbolic links."""
    found, visited, waiting = [], set(), paths[::-1]
    while waiting:
        found.append(path := waiting.pop())
        if path.is_dir() and path.resolve() not in visited:
            visited.add(path.resolve())
            waiting += sorted(path.iterdir(), reverse=True)
    return found


def _drop_damaged_checkpoints(folder: Path) -> None:
    """fairseq copies checkpoints in place, so a kill can cut one short or leave it behind."""
    checkpoints = sorted(folder.glob("checkpoint*.pt"), key=lambda path: path.stat().st_mtime_ns)
    whole = [path for path in checkpoints if zipfile.is_zipfile(path)]
    if len(whole) == len(checkpoints) and (not whole or (folder / "checkpoint_last.pt") in whole):
        return
    for path in set(checkpoints) - set(whole):
        # The copy's source is the checkpoint written just before it.
        if whole and path.name in ("checkpoint_best.pt", "checkpoint_last.pt"):
            copy_whole(whole[-1], path)
        else:
            path.unlink()
    if whole:
        copy_whole(whole[-1], folder / "checkpoint_last.pt")
