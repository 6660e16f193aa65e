"""The records of a Parquet file, streamed. A record's number stands in for its line."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables.changes import Changes, changed_record
from mlcl_plugins.files.tables.json_records import JsonRecord
from mlcl_plugins.files.writing import whole_file

if TYPE_CHECKING:
    import pyarrow

_ROWS_AT_ONCE = 1024
_BUFFER_BYTES = 2**20  # without one, a whole row group is read at once


def is_parquet(path: PathLike) -> bool:
    if not os.path.isfile(path):  # its index is at its end, so a pipe will not do
        return False
    with open(path, "rb") as file:
        return file.read(5) == b"PAR1\x15"


def parquet_records(path: PathLike) -> Iterator[JsonRecord]:
    """What JSON lacks, such as a date, becomes text."""
    rows = (row for batch in _batches(path) for row in batch.to_pylist())
    encoder = json.JSONEncoder(ensure_ascii=False, default=_as_text)
    for number, row in enumerate(rows, 1):
        raw = encoder.encode(row)
        yield JsonRecord(number, raw, json.loads(raw), None)


def copy_records(
    source: PathLike, chosen: Mapping[int, Changes], target: PathLike, *, adds: str | None
) -> None:
    """Write the records of these numbers, with the file's schema and perhaps a column of text."""
    import pyarrow.parquet

    schema, start = pyarrow.parquet.read_schema(source), 1
    schema = schema.append(pyarrow.field(adds, pyarrow.string())) if adds else schema
    with whole_file(target, "wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in _batches(source):
            numbers = range(start, start + len(batch))
            kept = batch.filter([number in chosen for number in numbers])
            changes = [chosen[number] for number in numbers if number in chosen]
            if adds or any(changes):
                records = list(map(changed_record, kept.to_pylist(), changes))
                kept = pyarrow.RecordBatch.from_pylist(records, schema)
            writer.write(kept)
            start += len(batch)


def _batches(path: PathLike) -> Iterator["pyarrow.RecordBatch"]:
    import pyarrow.parquet  # slow to load, and most files do without

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield from file.iter_batches(_ROWS_AT_ONCE, use_threads=False)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{path}: the Parquet file is damaged or cut short ({str(error).strip()}). "
            "Copy it again."
        ) from None


def _as_text(value: object) -> str:
    """Some writers store text as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
