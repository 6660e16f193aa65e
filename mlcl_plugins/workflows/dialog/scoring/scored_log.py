"""A calibrator's scores of a whole chat log, streamed."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from mlcl_plugins.dialog.data.batches import batched
from mlcl_plugins.dialog.data.logs import Answer, ChatLog, Reading, Record, require_rereadable
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.tables import write_table
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.dialog.scoring.score import SCORE_COLUMNS, Calibrator

_ANSWERS_AT_ONCE = 4096


def write_scored_table(calibrator: Path, pairs: Path, out: Path, reading: Reading) -> None:
    protect_inputs([out], [calibrator, pairs])
    write_table(out, scored_table(calibrator, pairs, reading))


def scored_table(calibrator: Path, pairs: Path, reading: Reading) -> Iterator[list[str]]:
    """The header and a row for each pair. A first pass finds every column, and any fault."""
    found = itertools.starmap(_fields, _answers(pairs, reading))
    names = dict.fromkeys(itertools.chain.from_iterable(found))
    kept = [name for name in names if name not in SCORE_COLUMNS]
    scorer = Calibrator(calibrator)
    yield kept + SCORE_COLUMNS
    for answers in batched(_answers(pairs, reading, quiet=True), _ANSWERS_AT_ONCE):
        scores = scorer.score(answer.pair.texts for _, answer in answers)
        for (record, answer), score in zip(answers, scores, strict=True):
            fields = _fields(record, answer)
            numbers = [f"{value:.6f}" for value in dataclasses.astuple(score)]
            yield [fields.get(name, "") for name in kept] + numbers
    tell_of_cut_contexts(scorer)


def tell_of_cut_contexts(calibrator: Calibrator) -> None:
    if calibrator.cut:
        note(f"{calibrator.cut:,} contexts were too long, and lost their oldest part")


def _fields(record: Record, answer: Answer) -> dict[str, str]:
    """A pair keeps its row. A conversation's is repeated without its text, for each answer."""
    row, pair = answer.row, answer.pair
    if not record.is_conversation:
        return row.fields
    spoken = {row.names.get(column) for column in ("messages", "text", "labels")}
    others = {name: value for name, value in row.fields.items() if name not in spoken}
    place = {"line": str(record.rows[0].line), "turn": str(answer.end)}
    return place | others | {"query": pair.query, "response": pair.response}


def _answers(
    pairs: Path, reading: Reading, *, quiet: bool = False
) -> Iterator[tuple[Record, Answer]]:
    require_rereadable(pairs)
    record = None
    for record in ChatLog(pairs, reading, labelled=False, quiet=quiet):
        yield from ((record, answer) for answer in record.answers)
    if record is None:
        raise InputError(f"{pairs} has a header and no pairs. Add some.")
