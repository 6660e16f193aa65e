"""The kept and the dropped records, each in the log's own format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mlcl_plugins.dialog.cleaning.verdicts import Verdict
from mlcl_plugins.dialog.data.logs import ChatLog, Record
from mlcl_plugins.dialog.data.logs.messages import parsed_list
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables import Row, Table
from mlcl_plugins.files.tables.changes import Changes
from mlcl_plugins.workflows.dialog.scoring.scored_log import free_name

MALFORMED = Verdict("malformed")  # on what --skip-bad passes over
_TOLD = ("reason", "turn", "duplicate_of")  # the fields of a verdict that a rejected record gains

Parts = tuple[list[tuple[Row, Changes]], list[Row]]  # the rows to keep, and those to reject


def require_writable(
    table: Table, *, tables: Sequence[PathLike | None], others: Sequence[PathLike | None]
) -> None:
    """Find before the scoring what would otherwise be found after it."""
    for path in map(Path, filter(None, [*tables, *others])):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the path of a file to write.")
    for path in map(Path, filter(None, tables)):
        table.require_same_format(path)


@contextmanager
def writing(
    first_pass: ChatLog, out: PathLike, rejected: PathLike | None
) -> Iterator[tuple[ChatLog, Callable[[Parts, Verdict], None]]]:
    """The last pass over the log, and a function that writes each record's parts."""
    columns = {name: free_name(name, first_pass.columns) for name in _TOLD}

    def write(parts: Parts, verdict: Verdict) -> None:
        kept, dropped = parts
        for row, changes in kept:
            write_kept(row, changes)
        for row in dropped if rejected else ():
            told = {column: getattr(verdict, name) for name, column in columns.items()}
            write_rejected(row, {column: value for column, value in told.items() if value})

    skipped: list[Row] = []  # some are met as the log opens

    def write_in_order(parts: Parts, verdict: Verdict) -> None:
        write(([], skipped), MALFORMED)
        skipped.clear()
        write(parts, verdict)

    log = first_pass.again(skipped.append)
    with ExitStack() as stack:
        write_kept = stack.enter_context(log.table.writer(Path(out)))
        if rejected:
            adds = list(columns.values())
            write_rejected = stack.enter_context(log.table.writer(Path(rejected), adds=adds))
        stack.callback(log.require_unchanged)  # before either output takes its place
        yield log, write_in_order
        write(([], skipped), MALFORMED)


def parts_of(record: Record, verdict: Verdict, fate: str) -> Parts:
    if not verdict.reason:
        return [(row, {}) for row in record.rows], []
    if verdict.faults and fate == "trim":
        return _trimmed(record, min(verdict.faults))
    if verdict.faults and fate == "mask" and len(verdict.faults) < len(record.answers):
        return _masked(record, list(verdict.faults))
    return [], record.rows


def _trimmed(record: Record, turn: int) -> Parts:
    """Up to the last answer before the turn. A row that is shortened is rejected too."""
    sound = [answer for answer in record.answers if answer.end < turn]
    if not sound:
        return [], record.rows
    row, end = sound[-1].row, sound[-1].end
    if "messages" in row.cells:
        return [(row, {row.names["messages"]: slice(end)})], record.rows
    kept: list[tuple[Row, Changes]] = [(row, {}) for row in record.rows[:end]]
    if "labels" in row.cells:  # ParlAI's episode must end here now
        kept[-1] = (row, {row.names.get("episode_done", "episode_done"): "True"})
    return kept, record.rows[end:]


def _masked(record: Record, turns: list[int]) -> Parts:
    """Only a message that is an object can take a weight."""
    row = record.rows[0]
    messages = row.values.get("messages")
    messages = parsed_list(messages) if isinstance(messages, str) else messages
    if not messages or not all(isinstance(messages[turn - 1], dict) for turn in turns):
        return [], record.rows
    return [(row, {row.names["messages"]: {turn - 1: {"weight": 0} for turn in turns}})], [row]
