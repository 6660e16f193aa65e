"""From tables of pairs to the text files that fairseq-preprocess reads, streamed through disk."""

import dataclasses
import functools
import itertools
import json
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mlcl_plugins.dialog.data.exact import EXACT_SUFFIX, exact_line
from mlcl_plugins.dialog.data.keywords import keywords_of, text_rank
from mlcl_plugins.dialog.data.pairs import (
    DATA_KIND,
    DATA_VERSION,
    UNRATED,
    QualityScale,
    open_pairs,
)
from mlcl_plugins.dialog.data.splits import DROPPED, SPLITS, TEST, TRAIN, VALID, assign_splits
from mlcl_plugins.dialog.data.tokens import key_of
from mlcl_plugins.dialog.data.trainable import why_untrainable
from mlcl_plugins.dialog.data.turns import ChatPair, alternating
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.tables import Row
from mlcl_plugins.files.writing import protect_inputs, whole_folder
from mlcl_plugins.text.tokenizer import Tokenizer, learn_bpe
from mlcl_plugins.text.versions import folder_version, version_for_new_work

_SUFFIXES = ("query", "response", "quality", "keywords", "raw.query", "raw.response", EXACT_SUFFIX)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    lang: str | None
    keep_case: bool
    bpe: int | None
    max_length: int
    quality_range: tuple[float, float] | None
    valid_size: int
    test_size: int
    seed: int


class _Record(NamedTuple):
    query: list[str]
    response: list[str]
    label: str
    raw_query: str
    raw_response: str
    exact: str


def prepare(
    pairs: Path, out: Path, *, valid: Path | None, test: Path | None, settings: Settings
) -> list[str]:
    """Write the folder `out`, and return the lines of a summary."""
    protect_inputs([out], [pairs, valid, test])
    files = {split: path for split, path in enumerate((pairs, valid, test)) if path}
    version = folder_version(DATA_VERSION, version_for_new_work())
    with whole_folder(out, kind=DATA_KIND, version=version) as (folder, manifest):
        corpus = _Corpus(folder / "spool", files, settings)
        _warn_if_untrainable(corpus, pairs)
        tokenizer, merges = corpus.tokenizer, 0
        if settings.bpe:
            words = Counter(w for r in corpus.records(TRAIN) for w in (*r.query, *r.response))
            codes, merges = learn_bpe(words, merges=settings.bpe)
            tokenizer = dataclasses.replace(tokenizer, bpe_codes=codes)
        ranks = text_rank(
            lambda: (record.response for record in corpus.records(TRAIN)), tokenizer.is_word
        )
        summary = corpus.summary()
        for split, name in enumerate(SPLITS):
            counts = _write_split(folder / name, corpus, split, tokenizer, ranks)
            summary.append(f"{name}: {counts['kept']:,} pairs, {counts['rated']:,} of them rated")
        if settings.bpe:
            summary.append(f"BPE: learned {merges:,} of the {settings.bpe:,} merges asked for")
        manifest["tokenizer"] = tokenizer.settings()
        corpus.spool.unlink()
    return summary


class _Corpus:
    """Tokenised rows in a spool file; only their keys and splits are held in memory."""

    def __init__(self, spool: Path, files: dict[int, Path], settings: Settings) -> None:
        self.spool = spool
        self.scale = QualityScale(settings.quality_range)
        self._settings = settings
        self._read = 0
        self._dropped: Counter[str] = Counter()

        tables = {split: iter(open_pairs(path)) for split, path in files.items()}
        head = list(itertools.islice(tables[TRAIN], 1000))
        tables[TRAIN] = itertools.chain(head, tables[TRAIN])
        sample = (row.cells["response"] for row in head)
        self.tokenizer = Tokenizer.for_texts(
            sample, settings.lang, lowercase=not settings.keep_case
        )
        self._words = functools.lru_cache(8)(self.tokenizer.words)  # a response is the next query

        keys = array("q")
        with open(spool, "w", encoding="utf-8") as stream:
            for split, rows in tables.items():
                before = len(keys)
                for row in tqdm(rows, "reading", unit=" pairs", disable=None, leave=False):
                    if record := self._tokenize(row, files[split]):
                        stream.write(json.dumps(record) + "\n")
                        keys.extend((*_split_keys(record, row.cells.get("dialogue")), split))
                if len(keys) == before:
                    raise InputError(
                        f"{files[split]} has no usable pair: each needs a query and a response of "
                        f"1 to {settings.max_length} words. Add pairs, or raise --max-length."
                    )
        self.scale.bounds()
        self._splits = self._assign(np.asarray(keys).reshape(-1, 3), files)

    def records(self, split: int) -> Iterator[_Record]:
        with open(self.spool, encoding="utf-8") as stream:
            for line in itertools.compress(stream, self._splits == split):
                yield _Record(*json.loads(line))

    def summary(self) -> list[str]:
        kept = self._read - self._dropped.total()
        return [
            f"read {self._read:,} pairs (language {self.tokenizer.lang}), kept {kept:,}",
            *(f"dropped {count:,}: {reason}" for reason, count in self._dropped.items() if count),
        ]

    def _tokenize(self, row: Row, path: Path) -> _Record | None:
        self._read += 1
        label = row.cells.get("quality", "")
        self.scale.check(label, f"{path}:{row.line}")
        limit = self._settings.max_length
        pieces = [row.cells["query"].split(), row.cells["response"].split()]
        texts = [" ".join(side) for side in pieces]
        # Tokenising only adds words, so text that is too long already is spared the work.
        overlong = max(map(len, pieces)) > limit or max(map(len, texts)) > 100 * limit
        query, response = pieces if overlong else map(self._words, texts)
        if not query or not response:
            self._dropped["an empty query or response"] += 1
        elif overlong or max(len(query), len(response)) > limit:
            self._dropped[f"longer than {limit} words (--max-length)"] += 1
        else:
            context, dialogue = alternating([row.cells["query"]]), row.cells.get("dialogue", "")
            exact = exact_line(ChatPair(context, row.cells["response"], dialogue))
            return _Record(query, response, label, texts[0], texts[1], exact)
        return None

    def _assign(self, keys: np.ndarray, files: dict[int, Path]) -> np.ndarray:
        wanted = {TEST: self._settings.test_size, VALID: self._settings.valid_size}
        tenth = max(len(keys) // 10, 1)
        sizes = {split: min(size, tenth) for split, size in wanted.items() if split not in files}
        splits = assign_splits(*keys.T, sizes=sizes, seed=self._settings.seed)
        self._dropped["a query or dialogue id that another split has"] = int(
            (splits == DROPPED).sum()
        )
        for split, name in enumerate(SPLITS):
            if split not in splits:
                raise InputError(
                    f"{files.get(split, files[TRAIN])}: no pair is left for the {name} split, "
                    "since splits share no query and no dialogue. Add other dialogues and "
                    "queries, or give --valid and --test files with queries and dialogue ids "
                    "of their own."
                )
        return splits


def _warn_if_untrainable(corpus: _Corpus, path: Path) -> None:
    if cause := why_untrainable((r.query, r.response) for r in corpus.records(TRAIN)):
        warn(f"{path}: {cause}")
    ratings = (corpus.scale.value(record.label) for record in corpus.records(TRAIN))
    first = next(ratings)
    if first is not None and all(rating == first for rating in ratings):
        warn(
            f"{path}: every training pair has the same quality, so the ratings rank nothing. "
            "Drop the column, and mlcl derives levels from the text."
        )


def _split_keys(record: _Record, dialogue: str | None) -> tuple[int, int]:
    """The keys of a pair's query and dialogue. Without a dialogue id, its query stands for one."""
    query = key_of(" ".join(record.query).lower().encode())
    return query, key_of(dialogue.encode()) if dialogue else query


def _write_split(
    prefix: Path, corpus: _Corpus, split: int, tokenizer: Tokenizer, ranks: dict[str, float]
) -> Counter[str]:
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        streams = [
            stack.enter_context(open(f"{prefix}.{suffix}", "w", encoding="utf-8", newline="\n"))
            for suffix in _SUFFIXES
        ]
        for record in corpus.records(split):
            quality = corpus.scale.value(record.label)
            lines = (
                " ".join(tokenizer.subwords(record.query)),
                " ".join(tokenizer.subwords(record.response)),
                UNRATED if quality is None else f"{quality:.6g}",
                " ".join(keywords_of(record.response, ranks)),
                record.raw_query,
                record.raw_response,
                record.exact,
            )
            for stream, line in zip(streams, lines, strict=True):
                stream.write(line + "\n")
            counts.update(kept=1, rated=quality is not None)
    return counts
