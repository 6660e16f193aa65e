"""The kept and the dropped records, each in the log's own format."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.verdicts import Verdicts
from mlcl_plugins.dialog.data.logs import ChatLog, Record
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables import Row, RowWriter, Table
from mlcl_plugins.files.tables.changes import Changes
from mlcl_plugins.workflows.dialog.clean.passes import with_progress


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
    log: ChatLog,
    verdicts: Verdicts,
    out: PathLike,
    rejected: PathLike | None,
    *,
    trim: bool,
    on_record: Callable[[int, Record], None],
) -> None:
    """With `trim`, `rejected` gets the rows that were cut off, or the one row that held them."""
    total = len(verdicts.reasons)
    with ExitStack() as stack:
        write_kept = stack.enter_context(log.table.writer(Path(out)))
        write_rejected: RowWriter | None = None
        number = -1
        for number, record in enumerate(with_progress(log, "writing", "records", total)):
            if number == total:
                break
            if rejected and not write_rejected:
                column = _free_name(record.rows[0])
                write_rejected = stack.enter_context(log.table.writer(Path(rejected), adds=column))
            reason, sound = Reason(verdicts.reasons[number]), int(verdicts.sound[number])
            kept, dropped = _parts(record, sound if trim else 0) if reason else (_whole(record), [])
            for row, changes in kept:
                write_kept(row, changes)
            if write_rejected:
                for row in dropped:
                    write_rejected(row, {column: reason.label})
            on_record(number, record)
        if number != total - 1:
            raise InputError(f"{log.path} changed while it was being cleaned. Clean a copy of it.")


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


def _free_name(row: Row) -> str:
    """`reason`, unless the log has a column of that name."""
    name = "reason"
    while name in row.fields:
        name = f"mlcl_{name}"
    return name
