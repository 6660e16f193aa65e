"""The records of a Parquet file, streamed. A record's number stands in for its line."""

import json
import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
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


def copy_records(source: PathLike, numbers: Collection[int], target: PathLike) -> None:
    """Write some of a file's records, with its schema."""
    import pyarrow.parquet

    schema, start = pyarrow.parquet.read_schema(source), 1
    with whole_file(target, "wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in _batches(source):
            writer.write(batch.filter([start + index in numbers for index in range(len(batch))]))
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
