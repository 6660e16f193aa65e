"""The kept and the dropped records, each in the log's own format."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.verdicts import Verdicts
from mlcl_plugins.dialog.data.logs import ChatLog, Record
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables import Row, Table
from mlcl_plugins.files.tables.changes import Changes
from mlcl_plugins.workflows.dialog.clean.passes import with_progress
from mlcl_plugins.workflows.dialog.scoring.scored_log import free_name

MALFORMED = "malformed"  # the reason of what --skip-bad passes over


def require_writable(
    table: Table, *, tables: Sequence[PathLike | None], others: Sequence[PathLike | None]
) -> None:
    """Find before the scoring what would otherwise be found after it."""
    for path in map(Path, filter(None, [*tables, *others])):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the path of a file to write.")
    for path in map(Path, filter(None, tables)):
        table.require_same_format(path)


def write_records(
    first_pass: ChatLog,
    verdicts: Verdicts,
    out: PathLike,
    rejected: PathLike | None,
    *,
    trim: bool,
    on_record: Callable[[int, Record], None],
) -> None:
    """With `trim`, `rejected` gets the rows that were cut off, or the one row that held them."""
    skipped: list[Row] = []
    log, column = first_pass.again(skipped.append), free_name("reason", first_pass.columns)
    records = with_progress(log, "writing", "records", len(verdicts.reasons))
    with ExitStack() as stack:
        write_kept = stack.enter_context(log.table.writer(Path(out)))
        if rejected:
            write_rejected = stack.enter_context(log.table.writer(Path(rejected), adds=column))
        stack.callback(log.require_unchanged)  # before either output takes its place

        def reject(rows: list[Row], reason: str) -> None:
            for row in rows if rejected else ():
                write_rejected(row, {column: reason})

        for number, record in enumerate(records):
            reject(skipped, MALFORMED)
            skipped.clear()
            reason, sound = Reason(verdicts.reasons[number]), int(verdicts.sound[number])
            kept, dropped = _parts(record, sound if trim else 0) if reason else (_whole(record), [])
            for row, changes in kept:
                write_kept(row, changes)
            reject(dropped, reason.label)
            on_record(number, record)
        reject(skipped, MALFORMED)


def _whole(record: Record) -> list[tuple[Row, Changes]]:
    return [(row, {}) for row in record.rows]


def _parts(record: Record, answers: int) -> tuple[list[tuple[Row, Changes]], list[Row]]:
    """The rows that hold the first answers, and those that hold the rest."""
    if not answers:
        return [], record.rows
    row, end = record.answers[answers - 1].row, record.answers[answers - 1].end
    if "messages" in row.cells:
        return [(row, {row.names["messages"]: slice(end)})], record.rows
    kept = _whole(record)[:end]
    if "labels" in row.cells:  # ParlAI's episode must end here now
        kept[-1] = (row, {row.names.get("episode_done", "episode_done"): "True"})
    return kept, record.rows[end:]
