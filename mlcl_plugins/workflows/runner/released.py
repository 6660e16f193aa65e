"""Read what a RUN of format version 1 remembers of its steps, as mlcl 0.2.0 and 0.3.0 wrote it.

There, .stages/NAME.started and NAME.done hold a hash of the step's command, its inputs and the
earlier steps' hashes, and NAME.files may list its files. The command itself is in logs/NAME.log.
So the log gives the old settings, and hashing it again shows whether the inputs are the same.
"""

import contextlib
import json
import os
import shlex
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import MANIFEST, write_lines
from mlcl_plugins.workflows.runner.records import UNREADABLE, Entry, Fingerprint, Record, digest
from mlcl_plugins.workflows.runner.resuming import BEST
from mlcl_plugins.workflows.runner.step import (
    ARGUMENTS,
    Settings,
    Step,
    normalised,
    parse_options,
    placeless,
)

# What the `mlcl` commands of those releases took an option to be when it was not given.
_DEFAULTS = "--max-length 50 --valid-size 1000 --test-size 1000 --query-lang und --doc-lang en \
    --bm25-k1 1.2 --bm25-b 0.75 --max-passages 8 --precision auto"
_RENAMED = {
    "--dictionary": ["--dictionaries"],
    "--passages": ["--max-passages"],
    "--column": ["--columns"],
    "--documents": ["--mix", "--documents"],  # which made `clir lattices` mix
}
_REPLACED = "replaced"
_LINES = (".candidates", ".keywords", ".quality", ".query", ".response", ".source", ".trec", ".txt")


def stored_record(run: Path, step: Step, now: Fingerprint, files: list[Path]) -> Record | None:
    """The record of a step that finished. `files` are those in its outputs."""
    if not (mark := _mark(run, step.name, "done")):
        return None
    if inventory := _inventory(run, step.name):
        entries = {name: Entry(*entry) for name, entry in inventory["files"].items()}
    else:
        faulty = [path for path in files if not _is_readable(path)]
        if "save_dir" in now.settings and run / step.name / BEST not in files:
            faulty.append(run / step.name / BEST)
        entries = {str(path.relative_to(run)): Entry.of(path) for path in files}
        entries |= {str(path.relative_to(run)): UNREADABLE for path in faulty}
    return Record(_fingerprint(run, step, now, mark), entries, mark, from_release=True)


def was_cut_short(run: Path, step: Step, now: Fingerprint) -> bool:
    """Whether the step began with the fingerprint that it has now, and did not finish."""
    mark = _mark(run, step.name, "started")
    if not mark or _mark(run, step.name, "done"):
        return False
    return not now.change_since(_fingerprint(run, step, now, mark))


def outdate(run: Path, name: str) -> None:
    """The step has another result now, so what followed the old one no longer holds."""
    if _mark(run, name, "started") or _mark(run, name, "done"):
        write_lines(run / ".stages" / f"{name}.done", [_REPLACED])


def _fingerprint(run: Path, step: Step, now: Fingerprint, mark: str) -> Fingerprint:
    """As `now`, except where the step is known to differ, or cannot be shown not to."""
    old_results = {name: result for name in now.earlier if (result := _result(run, name))}
    earlier = now.earlier | {name: "" for name in old_results if old_results[name] == _REPLACED}
    contents = [line for lines in now.inputs for line in lines]
    # Retrieval's steps must all analyse text alike, and its index is always made anew.
    manifest = read_json(run / MANIFEST)
    is_outdated = manifest.get("family") == "clir" and manifest.get("text_version", 1) == 1
    found = replace(now, version=0 if is_outdated else 1, earlier=earlier, inputs=[["unknown"]])
    for command in _logged_commands(run, step.name):
        settings = _settings(command, now.settings)
        old_run, old_inputs = _spellings(settings, now.settings, run, step.reads)
        found = replace(found, settings=normalised(settings, old_run, old_inputs))
        words = placeless(command, old_run, old_inputs)
        if digest(["0.2.0", words, contents, list(old_results.values())]) == mark:
            return replace(found, inputs=now.inputs)
    return found


def _logged_commands(run: Path, name: str) -> Iterator[list[str]]:
    """There are several if the step was redone, or if that was tried and failed."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        log = (run / "logs" / f"{name}.log").read_text("utf-8", "replace")
        yield from (shlex.split(line[2:]) for line in log.splitlines() if line.startswith("$ "))


def _settings(command: list[str], now: Settings) -> Settings:
    """Under the names that the step has for them now."""
    if command[0] != "mlcl":
        words = list(command)
        if "fairseq-train" in words:  # its DATA stood among the options
            data = words.pop(words.index("--num-workers") + 2)
            words.insert(words.index("fairseq-train") + 1, data)
        return parse_options(words)
    words = [new for word in command[3:] for new in _RENAMED.get(word, [word])]
    given = parse_options(_DEFAULTS.split()) | parse_options(words, repeatable=True)
    if columns := given.get("columns"):
        given["columns"] = [part for column in columns for part in column.split("=", 1)]
    if given.get("plf_scores") == ["probability"]:
        given["plf_probabilities"] = []
    # What earlier steps made is covered by their results.
    made = {name: now[name] for name in now if name not in given and _is_in_run(now[name])}
    return {name: given.get(name) for name in now} | made


def _spellings(
    old: Settings, now: Settings, run: Path, inputs: Sequence[Path]
) -> tuple[Path, list[Path]]:
    """Where RUN and the inputs lay then, from the settings that stand for them now."""
    old_inputs = list(inputs)
    for name in sorted(now, key=lambda name: name != ARGUMENTS):
        for then, word in zip(old.get(name) or (), now[name] or (), strict=False):
            if word.removeprefix("INPUT").isdecimal() and word.startswith("INPUT"):
                same = inputs[int(word.removeprefix("INPUT"))]
                pairs = zip(inputs, old_inputs, strict=True)
                old_inputs = [Path(then) if path == same else was for path, was in pairs]
            elif _is_in_run([word]) and then != word:
                path, within = os.path.normpath(then), word.removeprefix("RUN")
                run = Path(path.removesuffix(within)) if path.endswith(within) else run
    return run, old_inputs


def _is_in_run(words: list[str] | None) -> bool:
    return bool(words) and all(word.partition("/")[0] == "RUN" for word in words or ())


def _mark(run: Path, name: str, state: str) -> str | None:
    path = run / ".stages" / f"{name}.{state}"
    return path.read_text("ascii", "replace").strip() if path.exists() else None


def _inventory(run: Path, name: str) -> dict | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        stored = json.loads((run / ".stages" / f"{name}.files").read_bytes())
        return stored if stored["fingerprint"] == _mark(run, name, "done") else None
    return None


def _result(run: Path, name: str) -> str | None:
    """What stood for the step in the hashes of later ones."""
    mark, inventory = _mark(run, name, "done"), _inventory(run, name)
    return mark + inventory["edition"] if mark and inventory else mark


def _is_readable(path: Path) -> bool:
    """Without an inventory, only some formats show by themselves that they are cut."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".npy":
            import numpy as np  # slow to load

            np.load(path, mmap_mode="r")
        elif path.suffix in _LINES:
            with open(path, "rb") as stream:
                stream.seek(max(path.stat().st_size - 1, 0))
                return stream.read() in (b"", b"\n")
    except (ValueError, EOFError):
        return False
    return path.suffix not in (".pt", ".npz") or zipfile.is_zipfile(path)
