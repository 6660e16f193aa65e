"""Chat logs of every shape, streamed: see docs/reference/chat-logs.md."""

import dataclasses
import itertools
import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from mlcl_plugins.dialog.data.logs.conversations import (
    answers_in_episode,
    answers_in_messages,
    answers_in_rows,
    quality_in,
)
from mlcl_plugins.dialog.data.logs.messages import calls_a_tool, masked_texts
from mlcl_plugins.dialog.data.logs.ratings import level_of
from mlcl_plugins.dialog.data.logs.records import Answer, Malformed, Reading, Record
from mlcl_plugins.dialog.data.logs.single import Chain, pairs_of, prepared_pair
from mlcl_plugins.dialog.data.logs.whole import without_filler
from mlcl_plugins.dialog.data.pairs import open_pairs
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables import BadRowError, Row, is_binary_table

__all__ = ["Answer", "ChatLog", "Reading", "Record", "require_rereadable"]

_FAULTS_SHOWN = 5
_REMEMBERED_DIALOGUES = 10_000
_LONGEST_EPISODE = 1000


class ChatLog:
    """An iterable of records, read lazily and once.

    Args:
        labelled: ratings and dialogue ids will be used, so columns that may be them are named.
        quiet: give no warnings, as on a second pass.
        on_skip: takes each row of the malformed records that --skip-bad passes over.
    """

    def __init__(
        self,
        path: PathLike,
        reading: Reading | None = None,
        *,
        labelled: bool = True,
        quiet: bool = False,
        on_skip: Callable[[Row], None] | None = None,
    ) -> None:
        self.path, self._reading, self._quiet = path, reading or Reading(), quiet
        self.skipped = 0
        self.columns: set[str] = set()  # the file's own names, of the records so far
        self._on_skip, self._version = on_skip, _version_of(path)
        self._watches_labels = labelled
        self._chain = Chain(self._reading.turns)
        self._dialogues: OrderedDict[str, int] = OrderedDict()  # the latest, with their lines
        self.table = open_pairs(path, labelled=labelled, quiet=quiet, on_fault=self.fault)
        self._has_filler = self._reading.whole and is_binary_table(path)

    def __iter__(self) -> Iterator[Record]:
        answered = has_history = has_speakers = False
        for rows in _records_rows(self.table):
            self.columns.update(*(row.fields for row in rows))
            try:
                record = self._record(rows)
            except Malformed as cause:
                self.fault(InputError(f"{self.path}:{rows[0].line}: {cause}"), rows)
                continue
            answered = answered or bool(record.answers) or calls_a_tool(rows[0].values)
            has_speakers |= record.is_conversation
            has_history = has_history or any(len(a.pair.context) > 1 for a in record.answers)
            yield record
        self._conclude(answered=answered, has_history=has_history, has_speakers=has_speakers)

    def answers(self) -> Iterator[Answer]:
        return (answer for record in self for answer in record.answers)

    def again(self, on_skip: Callable[[Row], None] | None = None) -> "ChatLog":
        """Another pass over the same records, without warnings."""
        self.require_unchanged()
        log = ChatLog(self.path, self._reading, labelled=False, quiet=True, on_skip=on_skip)
        log._version = self._version
        return log

    def require_unchanged(self) -> None:
        """What one pass found out about the records must hold in the next."""
        if _version_of(self.path) != self._version:
            raise InputError(
                f"{self.path} changed while it was being read. Run the command again, "
                "on a copy if another program writes to the file."
            )

    def fault(self, error: InputError, rows: Sequence[Row] = ()) -> None:
        """Stop at a malformed record or, with --skip-bad, count it."""
        if not self._reading.skip_bad:
            raise InputError(f"{error} --skip-bad passes over such records.") from None
        self.skipped += 1
        if self._on_skip:
            for row in [error.row] if isinstance(error, BadRowError) else rows:
                self._on_skip(row)
        if self.skipped <= _FAULTS_SHOWN:
            self._warn(f"skipped {error}")

    def _record(self, rows: list[Row]) -> Record:
        first, reading = rows[0], self._reading
        if reading.is_prepared:
            return Record(rows, [Answer(prepared_pair(first), "", first, 1)])
        self._watch_labels(rows)
        if self._has_filler:
            first = dataclasses.replace(first, values=without_filler(first.values))
        if "messages" in first.cells:
            return Record(rows, answers_in_messages(first, reading), is_conversation=True)
        if "speaker" in first.cells:
            self._require_new_dialogue(first)
            return Record(rows, answers_in_rows(rows, reading), is_conversation=True)
        if "labels" in first.cells:
            return Record(rows, answers_in_episode(rows, reading), is_conversation=True)
        *earlier, pair = pairs_of(first, reading)
        if reading.history and len(pair.context) == 1 and "history" not in first.cells:
            pair = self._chain.link(pair)
        answers = [Answer(step, "", first, 1) for step in earlier]
        answers.append(Answer(pair, quality_in(first), first, 1))
        masked = masked_texts(first.values.get("response"))
        return Record(rows, [a for a in answers if a.pair.response.strip() not in masked])

    def _require_new_dialogue(self, row: Row) -> None:
        dialogue = row.cells["dialogue"]
        if not dialogue:
            raise Malformed("the dialogue id is blank. Give one in every row.")
        if dialogue in self._dialogues:
            raise Malformed(
                f"the dialogue {excerpt(dialogue)} began in line {self._dialogues[dialogue]}, and "
                "others came between. Sort the rows by dialogue, and then by time."
            )
        self._dialogues[dialogue] = row.line
        if len(self._dialogues) > _REMEMBERED_DIALOGUES:
            self._dialogues.popitem(last=False)

    def _watch_labels(self, rows: list[Row]) -> None:
        for row in rows if self._watches_labels else ():
            label = row.cells.get("label")
            if label and not level_of(label) and "quality" not in row.cells:
                self._watches_labels = False
                self._warn(
                    f"{self.path}:{row.line}: the label {excerpt(label)} is not true, false, up or "
                    "down, and is unused. If it is a rating, say so with --column quality=THEIRS."
                )
                return

    def _conclude(self, *, answered: bool, has_history: bool, has_speakers: bool) -> None:
        responder = self._reading.responder
        if self.skipped:
            self._warn(f"{self.path}: skipped {self.skipped:,} malformed record(s)")
        if has_speakers and not answered:
            who = excerpt(responder) if responder else "the assistant"
            raise InputError(
                f"{self.path}: no turn of {who} answers another. "
                "Name the speaker whose turns are the responses with --responder."
            )
        if responder and not has_speakers:
            self._warn(f"{self.path} names no speakers, so --responder has no effect.")
        if self._reading.history and answered and not (has_history or self._reading.is_prepared):
            self._warn(
                f"{self.path}: --history found no earlier turns. Rows of pairs must be in order, "
                "and share a dialogue id or a turn."
            )

    def _warn(self, message: str) -> None:
        if not self._quiet:
            warn(message)


def require_rereadable(path: PathLike) -> None:
    if str(path) == "-" or Path(path).is_fifo():
        raise InputError(f"{path} is a pipe, and the table is read twice. Save it to a file.")


def _version_of(path: PathLike) -> tuple[int, ...] | None:
    """Any write moves the time of the last change, which no program can set back."""
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_ctime_ns


def _records_rows(table: Iterable[Row]) -> Iterator[list[Row]]:
    def dialogue(row: Row) -> object:
        if "speaker" in row.cells:
            return row.cells["dialogue"]
        return "labels" in row.cells

    for key, rows in itertools.groupby(table, dialogue):
        if isinstance(key, str):
            yield list(rows)
        elif key:
            yield from _episodes(rows)
        else:
            yield from ([row] for row in rows)


def _episodes(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """In a ParlAI file that never ends an episode, each line stands alone."""
    episode: list[Row] = []
    has_ends = False
    for row in rows:
        episode.append(row)
        if row.cells.get("episode_done", "").casefold() in ("true", "1"):
            yield episode
            episode, has_ends = [], True
        elif not has_ends and len(episode) > _LONGEST_EPISODE:
            yield [episode.pop(0)]
    yield from [episode] if has_ends and episode else ([row] for row in episode)
