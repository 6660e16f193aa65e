"""The rows of a table whose records are JSON objects."""

import functools
import json
from collections.abc import Collection, Iterable, Iterator

from mlcl_plugins.files.errors import InputError, excerpts
from mlcl_plugins.files.reading import PathLike, without_surrogates
from mlcl_plugins.files.tables.columns import Columns
from mlcl_plugins.files.tables.json_records import SHAPES, JsonRecord, SpeltFloat
from mlcl_plugins.files.tables.rows import BadRowError, OnFault, Row, Warnings


def json_rows(
    path: PathLike,
    records: Iterable[JsonRecord],
    columns: Columns,
    warnings: Warnings,
    nested: Collection[str],
    on_fault: OnFault,
) -> Iterator[Row]:
    line = 0

    @functools.lru_cache(64)  # most records have the same keys
    def keys_of_columns(keys: tuple[str, ...]) -> dict[str, str]:
        if not columns.fit(keys):
            meant = columns.nearest(keys)
            raise InputError(
                f"{path}:{line}: there is no '{meant.lacking(keys)[0]}', only "
                f"{excerpts(keys) or '{}'}. Say which is which, as in {meant.advice(keys)}. "
                f"JSON is read as {SHAPES}."
            )
        shape = columns.fitting(keys)
        warnings.name_unused(keys, shape, line)
        return {column: keys[index] for column, index in shape.take(keys).items()}

    @functools.lru_cache(64)
    def telling_keys(keys: tuple[str, ...], filled: tuple[str, ...]) -> tuple[str, ...]:
        """A dataset that mixes shapes gives each record the others' keys too, as nulls."""
        is_other = columns.fit(filled) and columns.fitting(filled) is not columns.fitting(keys)
        return filled if is_other else keys

    def row_of(raw: str, record: dict[str, object]) -> Row:
        filled = tuple(key for key, value in record.items() if value is not None)
        keys = keys_of_columns(telling_keys(tuple(record), filled))
        values = {column: record[key] for column, key in keys.items()}
        for column, value in values.items():
            if isinstance(value, list | dict) and column not in nested:
                raise InputError(
                    f"{path}:{line}: '{keys[column]}' is nested. Give text or a number. "
                    f"JSON is read as {SHAPES}."
                )
        texts = {key: _as_text(value) for key, value in record.items()}
        cells = {column: texts[key].strip() for column, key in keys.items()}
        fields = {_as_text(key): text for key, text in texts.items()}
        return Row(line, cells, raw, fields, values, keys, record)

    for found in records:
        line = found.line
        try:
            yield row_of(found.raw, found.value)
        except InputError as error:
            on_fault(BadRowError(str(error), line, found.raw))


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, SpeltFloat):
        return value.spelling
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return (text if text.isascii() else without_surrogates(text)).replace("\0", " ")
