"""The table that holds a chat log, and its quality labels."""

import math
import re

from mlcl_plugins.dialog.data.shapes import NESTED, OTHERS, PAIRS
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.reading import AmbiguousNumberError, PathLike, parse_number
from mlcl_plugins.files.tables import Table
from mlcl_plugins.files.tables.rows import OnFault, stop

PAIR_COLUMNS = PAIRS.names
DATA_KIND, DATA_VERSION = "dialogue data", 4  # of a prepared folder
WORDS_VERSION = 3  # is enough for one that was not prepared for a pretrained model
UNRATED = "-"  # in a .quality file


def open_pairs(
    path: PathLike, *, labelled: bool = True, quiet: bool = False, on_fault: OnFault = stop
) -> Table:
    """The rows, which `ChatLog` makes pairs of. `labelled`: quality and dialogue will be used."""
    return Table(
        path,
        PAIRS.names,
        required=PAIRS.required,
        aliases=PAIRS.aliases,
        by_name=PAIRS.by_name,
        or_else=OTHERS,
        nested=NESTED,
        names_unused=labelled,
        quiet=quiet,
        on_fault=on_fault,
    )


class QualityScale:
    """Maps labels to [0, 1]. Unless it is given, the range follows from all the numbers seen."""

    def __init__(self, bounds: tuple[float, float] | None = None) -> None:
        if bounds and not -math.inf < bounds[0] < bounds[1] < math.inf:
            raise InputError(
                f"--quality-range is {bounds[0]:g} {bounds[1]:g}. Give LOW, then HIGH."
            )
        self._given = bounds
        self._first_place: dict[str, str] = {}  # of a number below, at and above 1

    def check(self, label: str, place: str) -> None:
        if not label or _level(label):
            return
        low, high = self._given or (0, 5)
        try:
            value = self._number(label, place)
        except AmbiguousNumberError:
            raise
        except InputError:
            raise InputError(
                f"{place}: the quality {excerpt(label)} is not a level. Give L1 to L5 or a "
                "number, or leave it blank for an unrated pair."
            ) from None
        if not low <= value <= high:
            expected = f"{low:g} to {high:g}" if self._given else "both 1 to 5 and 0 to 1"
            raise InputError(
                f"{place}: the quality {label} is outside {expected}. "
                "Correct it, or give your scale with --quality-range LOW HIGH."
            )
        self._first_place.setdefault(
            "below" if value < 1 else "above" if value > 1 else "at", place
        )

    def bounds(self) -> tuple[float, float]:
        seen = self._first_place
        if self._given:
            return self._given
        if "below" in seen and "above" in seen:
            raise InputError(
                f"{seen['below']}: this quality is below 1 and the one at {seen['above']} is "
                "above, which fits neither 1 to 5 nor 0 to 1. Give --quality-range LOW HIGH."
            )
        if set(seen) == {"at"}:
            raise InputError(
                f"{seen['at']}: every quality is 1, which is the worst of 1 to 5 and the best of "
                "0 to 1. Give --quality-range LOW HIGH."
            )
        return (0, 1) if "below" in seen else (1, 5)

    def value(self, label: str) -> float | None:
        """The quality of a checked label: L1 is 0 and L5 is 1, as in section 3.1."""
        if not label:
            return None
        if level := _level(label):
            return (level - 1) / 4
        low, high = self.bounds()
        return (self._number(label, "") - low) / (high - low)

    def _number(self, label: str, place: str) -> float:
        largest = max(map(abs, self._given or (0, 5)))
        return parse_number(label, place, what="quality", at_most=largest)


def parse_stored_quality(text: str, place: str) -> float:
    """One line of a .quality file; NaN stands for an unrated pair."""
    if text.strip() == UNRATED:
        return math.nan
    try:
        if 0 <= (value := parse_number(text, place)) <= 1:
            return value
    except InputError:
        pass
    raise InputError(
        f"{place}: {excerpt(text)} is not a quality. "
        f"Give a number from 0 to 1, or {UNRATED} for an unrated pair."
    )


def _level(label: str) -> int | None:
    return int(label[1]) if re.fullmatch("[Ll][1-5]", label) else None
