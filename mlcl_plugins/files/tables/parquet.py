"""The records of a Parquet file, streamed. A record's number stands in for its line."""

import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables.changes import Changes, changed_list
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
    """A date or the like becomes text. A record that JSON cannot hold has no `raw`."""
    exact = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_text)
    rough = json.JSONEncoder(default=functools.partial(_as_text, errors="replace"))
    rows = (row for batch in _batches(path) for row in _plain_rows(batch))
    for number, row in enumerate(rows, 1):
        try:
            raw = exact.encode(row) + "\n"
        except ValueError:  # NaN, or bytes that are not text
            raw = ""
        yield JsonRecord(number, raw, json.loads(raw or rough.encode(row)))


def copy_records(
    source: PathLike, chosen: Mapping[int, Changes], target: PathLike, *, adds: Sequence[str]
) -> None:
    """Write the records of these numbers, with the file's schema and any columns of text."""
    import pyarrow.parquet

    schema, start = pyarrow.parquet.read_schema(source), 1
    for name in adds:
        schema = schema.append(pyarrow.field(name, pyarrow.string()))
    with whole_file(target, "wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in _batches(source):
            numbers = range(start, start + len(batch))
            columns = batch.filter([number in chosen for number in numbers]).columns
            changes = [chosen[number] for number in numbers if number in chosen]
            columns += [pyarrow.nulls(len(changes), pyarrow.string())] * len(adds)
            for place, name in enumerate(schema.names):
                if any(name in each for each in changes):
                    columns[place] = _changed(columns[place], [each.get(name) for each in changes])
            writer.write(pyarrow.RecordBatch.from_arrays(columns, schema=schema))
            start += len(batch)


def _changed(column: "pyarrow.Array", changes: list[object]) -> "pyarrow.Array":
    """Cells stay Arrow's own, since Python has no type for some of what they may hold."""
    import pyarrow

    def changed(cell: "pyarrow.Scalar", change: object) -> object:
        if not isinstance(change, slice):
            return cell if change is None else pyarrow.scalar(change).cast(column.type)
        if isinstance(cell, pyarrow.ListScalar):
            return list(cell.values[change])
        return changed_list(_as_text(cell.as_py()), change)

    return pyarrow.array(list(map(changed, column, changes)), column.type)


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


def _plain_rows(batch: "pyarrow.RecordBatch") -> Iterator[dict[str, object]]:
    columns = [column.cast(_plain_type(column.type)).to_pylist() for column in batch.columns]
    return (dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True))


def _plain_type(kind: "pyarrow.DataType") -> "pyarrow.DataType":
    """With text for nanoseconds, which Python's times cannot hold."""
    import pyarrow

    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if pyarrow.types.is_map(kind):
        return pyarrow.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    if pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind):
        return pyarrow.large_list(_plain_type(kind.value_type))
    return pyarrow.string() if getattr(kind, "unit", None) == "ns" else kind


def _as_text(value: object, errors: str = "strict") -> str:
    """Some writers store text as bytes."""
    return value.decode(errors=errors) if isinstance(value, bytes) else str(value)
