"""The human evaluation of the paper's Table 3: blind sheets out, filled sheets in."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate

from mlcl_plugins.dialog.evaluation.agreement import fleiss_kappa
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.reading import parse_number, read_json, read_parallel
from mlcl_plugins.files.store import content_key
from mlcl_plugins.files.tables import Table, write_table
from mlcl_plugins.files.tables.workbooks import WORKBOOK_SUFFIXES
from mlcl_plugins.files.writing import (
    kind_of,
    protect_inputs,
    read_manifest,
    whole_folder,
    write_json,
)

_KIND, _VERSION = "rating sheets", 2
_COLUMNS = ("item", "rating", "query", "response")
_INSTRUCTIONS = """Give each response one rating, in the column `rating`. Change nothing else.

2  It fits the query, reads naturally, and says something informative or interesting.
1  It would do as a reply, but it would do for many other queries too.
0  It does not fit the query, or it is not fluent.
"""


class Ratings(NamedTuple):
    """Table 3: each system's percentage of each rating and its mean times 100; and kappa."""

    systems: dict[str, dict[str, float]]
    kappa: float | None
    raters: int
    items: int

    def text(self) -> str:
        table = tabulate(
            [[system, *row.values()] for system, row in self.systems.items()],
            ["", "+2 %", "+1 %", "0 %", "Avg."],
            tablefmt="plain",
            floatfmt=".2f",
            disable_numparse=[0],
        )
        kappa = "undefined" if self.kappa is None else f"{self.kappa:.3f}"
        return f"{table}\nFleiss' kappa {kappa}: {self.raters} raters, {self.items:,} responses"


def key_file(folder: Path) -> Path:
    """Beside the sheets' folder, so that the whole folder can be sent to the raters."""
    return Path(f"{folder.resolve()}.key.json")


def write_sheets(
    queries: Path, systems: Sequence[str], out: Path, *, raters: int, count: int, seed: int
) -> int:
    """One sheet for each rater, in its own order. Returns the number of items on a sheet.

    Systems that gave the same response share one item.
    """
    protect_inputs([out, key_file(out)], [queries, *systems])
    if kind_of(out) == _KIND or key_file(out).exists():
        raise InputError(
            f"{out} has been used for sheets, which may be filled in. Choose another folder, "
            f"or remove it and {key_file(out).name}."
        )
    texts, *outputs = read_parallel(queries, *systems)
    if not texts:
        raise InputError(f"{queries} is empty. Give one query on each line.")
    chance = random.Random(seed)
    groups: list[list[tuple[str, ...]]] = []
    key: dict[str, list[str]] = {}
    for line in chance.sample(range(len(texts)), min(count, len(texts))):
        authors = defaultdict(list)
        for system, responses in dict(zip(systems, outputs, strict=True)).items():
            authors[responses[line]].append(system)
        groups.append([])
        for response in chance.sample(list(authors), len(authors)):
            item = f"item{len(key) + 1}"
            key[item] = authors[response]
            groups[-1].append((item, texts[line], response, ""))

    with whole_folder(out, kind=_KIND, version=_VERSION) as (folder, manifest):
        secret = {"systems": list(systems), "items": key}
        manifest["key"] = content_key(secret).hex()
        (folder / "instructions.txt").write_text(_INSTRUCTIONS, encoding="utf-8")
        for rater in range(1, raters + 1):
            rows: list[tuple[str, ...]] = [("item", "query", "response", "rating")]
            for group in chance.sample(groups, len(groups)):
                rows += chance.sample(group, len(group))
            write_table(folder / f"rater{rater}.csv", rows)
        write_json(key_file(out), secret)
    return len(key)


def read_ratings(folder: Path, sheets: Sequence[Path]) -> Ratings:
    """Count the filled `sheets`, by default those in `folder`."""
    secret = _read_key(folder)
    key = secret["items"]
    sheets = sheets or _sheets_in(folder)
    if not sheets:
        raise InputError(f"{folder} holds no sheets. Name the filled sheets after the folder.")
    counts = np.zeros((len(key), 3))
    for sheet in sheets:
        ratings = _read_sheet(sheet, key)
        counts[np.arange(len(key)), [ratings[item] for item in key]] += 1

    table = {}
    for system in secret["systems"]:
        totals = counts[[system in authors for authors in key.values()]].sum(0)
        zero, one, two = (100 * totals / totals.sum()).tolist()
        table[system] = {"+2": two, "+1": one, "0": zero, "average": 2 * two + one}
    kappa = fleiss_kappa(counts)
    if kappa is None:
        warn("kappa needs two raters or more, and more than one rating in use")
    return Ratings(table, kappa, raters=len(sheets), items=len(key))


def _read_key(folder: Path) -> dict[str, Any]:
    """The `systems`, and under `items` those that gave each response."""
    manifest = read_manifest(folder, kind=_KIND, version=_VERSION, made_by="mlcl dialog sheets")
    if manifest["format_version"] == 1:
        return manifest
    path = key_file(folder)
    secret = read_json(path) if path.exists() else {}
    if content_key(secret).hex() != manifest["key"]:
        raise InputError(
            f"{path} is missing, or is the key of other sheets. Put there the key that "
            "`mlcl dialog sheets` wrote beside this folder."
        )
    return secret


def _sheets_in(folder: Path) -> list[Path]:
    """A sheet that was saved as a workbook stands for the CSV file of its name."""
    found = (path for suffix in (".csv", *WORKBOOK_SUFFIXES) for path in folder.glob(f"*{suffix}"))
    by_name = {path.stem: path for path in found if not path.name.startswith("~$")}  # Excel's lock
    return sorted(by_name.values())


def _read_sheet(path: Path, key: dict[str, list[str]]) -> dict[str, int]:
    ratings: dict[str, int] = {}
    seen: Counter[str] = Counter()
    for row in Table(path, _COLUMNS, required=2):
        place, item, text = f"{path}:{row.line}", row.cells["item"], row.cells["rating"]
        seen[item] += 1
        if item not in key or seen[item] > 1:
            raise InputError(f"{place}: {excerpt(item)} is unknown or repeated. Restore the row.")
        rating = parse_number(text, place, what="rating", at_most=2) if text else None
        if rating is None or rating not in (0, 1, 2):
            raise InputError(f"{place}: the rating is {excerpt(text)}. Give 0, 1 or 2.")
        ratings[item] = int(rating)
    if missing := [item for item in key if item not in ratings]:
        raise InputError(f"{path} lacks {len(missing)} rows, such as {missing[0]}. Restore them.")
    return ratings
