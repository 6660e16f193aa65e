"""What the dialogue converters share: from turns to a table of pairs."""

import argparse
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from _download import run

from mlcl_plugins.dialog.data.pairs import PAIR_COLUMNS
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.tables import Table, tsv_line
from mlcl_plugins.files.writing import protect_inputs, write_lines


class Pair(NamedTuple):
    query: str
    response: str
    quality: str
    dialogue: str


def adjacent_turns(
    dialogue: str, turns: Sequence[str], ratings: Sequence[str] | None = None
) -> Iterator[Pair]:
    for index in range(1, len(turns)):
        yield Pair(turns[index - 1], turns[index], ratings[index] if ratings else "", dialogue)


def converted_table(source: Path | None, name: str) -> list[Pair] | None:
    """The pairs of SOURCE/NAME, where a local copy is a table already."""
    for path in (source / name, source / f"{name}.gz") if source else ():
        if path.is_file():
            rows = Table(path, PAIR_COLUMNS, required=2)
            return [Pair(*(row.cells.get(column, "") for column in PAIR_COLUMNS)) for row in rows]
    return None


def convert(read: Callable[..., Iterable[Pair]], description: str | None, **flags: str) -> None:
    """Run a converter's command line. `read` takes the source and the `flags`, given with help."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", required=True, type=Path, help="the table to write")
    parser.add_argument("--source", type=Path, help="a local copy, instead of a download")
    parser.add_argument("--max-words", type=int, help="drop pairs with a longer turn")
    parser.add_argument("--max-pairs", type=int, help="keep this many, from random dialogues")
    parser.add_argument("--per-dialogue", type=int, help="keep each dialogue's first so many pairs")
    parser.add_argument("--seed", type=int, default=1)
    for name, meaning in flags.items():
        parser.add_argument(f"--{name}", action="store_true", help=meaning)
    args = parser.parse_args()
    chosen = {name: getattr(args, name) for name in flags}

    def main() -> None:
        protect_inputs([args.out], args.source.rglob("*") if args.source else [])
        try:
            pairs = [pair for pair in read(args.source, **chosen) if _fits(pair, args.max_words)]
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{args.source}: the files are not laid out as upstream ({error!r}). "
                "Give an unchanged copy."
            ) from None
        groups = itertools.groupby(pairs, lambda pair: pair.dialogue)
        dialogues = [list(same)[: args.per_dialogue] for _, same in groups]
        if args.max_pairs:
            random.Random(args.seed).shuffle(dialogues)
        pairs = list(itertools.chain(*dialogues))[: args.max_pairs or None]
        rows = ([" ".join(cell.split()) for cell in pair] for pair in pairs)
        write_lines(args.out, map(tsv_line, itertools.chain([PAIR_COLUMNS], rows)))
        note(f"wrote {len(pairs):,} pairs to {args.out}")

    run(main)


def _fits(pair: Pair, max_words: int | None) -> bool:
    lengths = [len(pair.query.split()), len(pair.response.split())]
    return min(lengths) > 0 and (max_words is None or max(lengths) <= max_words)
