"""A calibrator's scores of a whole chat log, streamed."""

import dataclasses
from collections.abc import Container, Iterator
from pathlib import Path

from mlcl_plugins.dialog.calibrator.judge import JudgeName, conversation_of
from mlcl_plugins.dialog.calibrator.judge_names import judge_files
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.logs import Answer, ChatLog, Reading, Record, require_rereadable
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.store import Store, resuming
from mlcl_plugins.files.tables import write_table
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.dialog.scoring.score import SCORE_COLUMNS, PairScore, open_judge
from mlcl_plugins.workflows.dialog.scoring.stored_scores import stored_judge

_ANSWERS_AT_ONCE = 4096


def write_scored_table(calibrator: JudgeName, pairs: Path, out: Path, reading: Reading) -> None:
    protect_inputs([out], [*judge_files(calibrator), pairs])
    with resuming(out) as (store, _):
        write_table(out, scored_table(calibrator, pairs, reading, out=out, store=store))


def scored_table(
    calibrator: JudgeName,
    pairs: Path,
    reading: Reading,
    *,
    out: Path | None = None,
    store: Store | None = None,
) -> Iterator[list[str]]:
    """The header and a row for each pair. A first pass finds every column, and any fault."""
    require_rereadable(pairs)
    log = ChatLog(pairs, reading, labelled=False)
    names = dict.fromkeys(name for found in _answers(log) for name in _fields(*found))
    is_scored_already = all(name in names for name in SCORE_COLUMNS)
    kept = [name for name in names if not (is_scored_already and name in SCORE_COLUMNS)]
    with stored_judge(open_judge(calibrator), out, store) as judge:
        yield kept + [free_name(name, kept) for name in SCORE_COLUMNS]
        for answers in batched(_answers(log.again()), _ANSWERS_AT_ONCE):
            scores = judge.columns([conversation_of(answer.pair) for _, answer in answers])
            for (record, answer), score in zip(answers, scores.tolist(), strict=True):
                fields = _fields(record, answer)
                numbers = [f"{value:.6f}" for value in dataclasses.astuple(PairScore.of(*score))]
                yield [fields.get(name, "") for name in kept] + numbers
        log.require_unchanged()


def free_name(name: str, taken: Container[str]) -> str:
    """The name for a column that mlcl adds, such that it hides none of the log's own."""
    while name in taken:
        name = f"mlcl_{name}"
    return name


def _fields(record: Record, answer: Answer) -> dict[str, str]:
    """A pair keeps its row. A conversation's is repeated without its text, for each answer."""
    row, pair = answer.row, answer.pair
    if not record.is_conversation:
        return row.fields
    spoken = {row.names.get(column) for column in ("messages", "text", "labels")}
    others = {name: value for name, value in row.fields.items() if name not in spoken}

    def named(**added: str) -> dict[str, str]:
        return {free_name(name, others): value for name, value in added.items()}

    place = named(line=str(record.rows[0].line), turn=str(answer.end))
    return place | others | named(query=pair.query, response=pair.response)


def _answers(log: ChatLog) -> Iterator[tuple[Record, Answer]]:
    record = None
    for record in log:
        yield from ((record, answer) for answer in record.answers)
    if record is None:
        raise InputError(f"{log.path} has a header and no pairs. Add some.")
