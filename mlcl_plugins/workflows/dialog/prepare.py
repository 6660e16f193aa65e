"""From chat logs to the text files that fairseq-preprocess reads, streamed through disk."""

import dataclasses
import functools
import itertools
import json
import sys
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mlcl_plugins.dialog.data.exact import EXACT_SUFFIX, TOKENS_SUFFIX, exact_line
from mlcl_plugins.dialog.data.history import History
from mlcl_plugins.dialog.data.keywords import keywords_of, text_rank
from mlcl_plugins.dialog.data.logs import Answer, ChatLog, Reading
from mlcl_plugins.dialog.data.pairs import (
    DATA_KIND,
    DATA_VERSION,
    UNRATED,
    WORDS_VERSION,
    QualityScale,
)
from mlcl_plugins.dialog.data.splits import DROPPED, SPLITS, TEST, TRAIN, VALID, assign_splits
from mlcl_plugins.dialog.data.tokens import key_of
from mlcl_plugins.dialog.data.trainable import why_untrainable
from mlcl_plugins.dialog.data.turns import TOOL, ChatPair
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.writing import protect_inputs, whole_folder
from mlcl_plugins.text.tokenizer import Tokenizer, learn_bpe
from mlcl_plugins.workflows.dialog.fitting import Fitting

_SUFFIXES = ("query", "response", "quality", "keywords", "raw.query", "raw.response", EXACT_SUFFIX)
MAX_LENGTH = 50  # words on a side, unless the data is for a pretrained model
_QUERY_WORDS = 500  # the last of a long query, for the models that read words
_HISTORY_LENGTHS = 2  # the earlier turns together may be this many times --max-length


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    lang: str | None
    keep_case: bool
    bpe: int | None
    max_length: int | None
    quality_range: tuple[float, float] | None
    valid_size: int
    test_size: int
    seed: int
    reading: Reading
    pretrained: str | None = None
    max_context_tokens: int | None = None


class _Record(NamedTuple):
    query: list[str]
    response: list[str]
    label: str
    raw_query: str
    raw_response: str
    exact: str
    earlier: list[list[str]]
    rejected: list[str]
    tokens: int  # of a pretrained model


def prepare(
    pairs: Path, out: Path, *, valid: Path | None, test: Path | None, settings: Settings
) -> list[str]:
    """Write the folder `out`, and return the lines of a summary."""
    protect_inputs([out], [pairs, valid, test])
    files = {split: path for split, path in enumerate((pairs, valid, test)) if path}
    if settings.max_context_tokens and not settings.pretrained:
        raise InputError("--max-context-tokens counts a model's tokens. Add --pretrained NAME.")
    version = DATA_VERSION if settings.pretrained else WORDS_VERSION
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
        totals: Counter[str] = Counter()
        for split, name in enumerate(SPLITS):
            counts = _write_split(folder / name, corpus, split, tokenizer, ranks)
            summary.append(f"{name}: {counts['kept']:,} pairs, {counts['rated']:,} of them rated")
            totals += counts
        if corpus.has_history:
            manifest.update(history=corpus.history._asdict())
        if fitting := corpus.fitting:
            manifest.update(pretrained=fitting.base.name, max_context_tokens=fitting.limit)
            summary += fitting.summary()
        elif corpus.has_history:
            turns, tokens = corpus.history
            summary.append(
                f"history: {totals['earlier']:,} pairs have up to {turns} earlier turns; "
                f"{totals['cut']:,} lost their oldest part, past {tokens} tokens"
            )
        if corpus.has_preferences:
            summary.append(f"preferences: {totals['rejected']:,} pairs have a rejected response")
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

        name = settings.pretrained
        self.fitting = Fitting(name, settings.max_context_tokens) if name else None
        reading = dataclasses.replace(settings.reading, whole=bool(name))
        self._max_length = settings.max_length or (sys.maxsize // 100 if name else MAX_LENGTH)
        earlier_words = _HISTORY_LENGTHS * (settings.max_length or MAX_LENGTH)
        self.history = History(reading.turns, earlier_words)
        self.has_history = self.has_preferences = False

        self._logs = {split: ChatLog(path, reading) for split, path in files.items()}
        answers = {split: log.answers() for split, log in self._logs.items()}
        head = list(itertools.islice(answers[TRAIN], 1000))
        answers[TRAIN] = itertools.chain(head, answers[TRAIN])
        sample = (answer.pair.response for answer in head)
        self.tokenizer = Tokenizer.for_texts(
            sample, settings.lang, lowercase=not settings.keep_case
        )
        self._words = functools.lru_cache(64)(self.tokenizer.words)  # turns recur in later pairs

        keys = array("q")
        with open(spool, "w", encoding="utf-8") as stream:
            for split, its_own in answers.items():
                before = len(keys)
                for answer in tqdm(its_own, "reading", unit=" pairs", disable=None, leave=False):
                    if record := self._tokenize(answer, self._logs[split]):
                        stream.write(json.dumps(record) + "\n")
                        keys.extend((*self._split_keys(record, answer.pair), split))
                        self.has_history |= any(record.earlier) or bool(name and record.earlier)
                        self.has_preferences |= bool(record.rejected)
                if len(keys) == before:
                    raise self._nothing_usable(files[split])
        self.scale.bounds()
        self._splits = self._assign(np.asarray(keys).reshape(-1, 3), files)

    def records(self, split: int) -> Iterator[_Record]:
        with open(self.spool, encoding="utf-8") as stream:
            for line in itertools.compress(stream, self._splits == split):
                yield _Record(*json.loads(line))

    def summary(self) -> list[str]:
        kept = self._read - self._dropped.total()
        skipped = sum(log.skipped for log in self._logs.values())
        return [
            f"read {self._read:,} pairs (language {self.tokenizer.lang}), kept {kept:,}",
            *(f"dropped {count:,}: {reason}" for reason, count in self._dropped.items() if count),
            *([f"skipped {skipped:,}: malformed (--skip-bad)"] if skipped else []),
        ]

    def _tokenize(self, answer: Answer, log: ChatLog) -> _Record | None:
        pair, label = answer.pair, answer.quality
        try:
            self.scale.check(label, f"{log.path}:{answer.row.line}")
        except InputError as error:
            log.fault(error)
            return None
        self._read += 1
        limit, query_turn = self._max_length, pair.context[-1]
        is_empty_result = self.fitting and query_turn.role == TOOL and not query_turn.text
        pieces = [(TOOL if is_empty_result else query_turn.text).split(), pair.answer.text.split()]
        texts = [" ".join(side) for side in pieces]
        # Tokenising only adds words, so text that is too long already is spared the work.
        overlong = max(map(len, pieces)) > limit or max(map(len, texts)) > 100 * limit
        query, response = pieces if overlong else map(self._words, texts)
        if answer.row.cells.get("kto_tag", "").casefold() in ("false", "0"):
            self._dropped["kto_tag is false"] += 1
        elif not query or not response:
            self._dropped["an empty query or response"] += 1
        elif overlong or max(len(query), len(response)) > limit:
            self._dropped[f"longer than {limit} words (--max-length)"] += 1
        elif fitted := self._fitted(answer, log):
            pair, tokens = fitted
            turns = pair.history[-self.history.turns :]
            earlier = [self._words(self.history.tail(turn)) for turn in turns]
            opening = " ".join((pair.rejected or "")[: 100 * limit].split()[:limit])
            rejected = self._words(opening)[:limit] if opening else []
            query = query[-_QUERY_WORDS:] if self.fitting else query
            exact = exact_line(pair)
            return _Record(
                query, response, label, texts[0], texts[1], exact, earlier, rejected, tokens
            )
        return None

    def _fitted(self, answer: Answer, log: ChatLog) -> tuple[ChatPair, int] | None:
        if not self.fitting:
            return answer.pair, 0
        found = self.fitting.fit(answer, log)
        if isinstance(found, str):
            self._dropped[found] += 1
            return None
        return found

    def _split_keys(self, record: _Record, pair: ChatPair) -> tuple[int, int]:
        """The keys of a pair's query and dialogue. Without a dialogue id, its query stands for one.

        A pretrained model reads all the turns, so a "yes" in two conversations is no leak.
        """
        earlier = pair.history if self.fitting else ()
        query = key_of(" ".join([*earlier, *record.query]).lower().encode())
        return query, key_of(pair.dialogue.encode()) if pair.dialogue else query

    def _nothing_usable(self, path: Path) -> InputError:
        if self.fitting:
            causes = "; ".join(self._dropped) or "it has no answers"
            return InputError(f"{path} has no usable pair ({causes}). Add pairs that fit.")
        return InputError(
            f"{path} has no usable pair: each needs a query and a response of "
            f"1 to {self._max_length} words. Add pairs, or raise --max-length."
        )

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


def _write_split(
    prefix: Path, corpus: _Corpus, split: int, tokenizer: Tokenizer, ranks: dict[str, float]
) -> Counter[str]:
    counts: Counter[str] = Counter()
    optional = {"rejected": corpus.has_preferences, TOKENS_SUFFIX: corpus.fitting}
    with ExitStack() as stack:
        streams = [
            stack.enter_context(open(f"{prefix}.{suffix}", "w", encoding="utf-8", newline="\n"))
            if optional.get(suffix, True)
            else None
            for suffix in (*_SUFFIXES, *optional)
        ]
        for record in corpus.records(split):
            quality = corpus.scale.value(record.label)
            earlier = [tokenizer.subwords(turn) for turn in record.earlier]
            source = corpus.history.source(earlier, tokenizer.subwords(record.query))
            lines = (
                " ".join(source.tokens),
                " ".join(tokenizer.subwords(record.response)),
                UNRATED if quality is None else f"{quality:.6g}",
                " ".join(keywords_of(record.response, ranks)),
                record.raw_query,
                record.raw_response,
                record.exact,
                " ".join(tokenizer.subwords(record.rejected)),
                str(record.tokens),
            )
            for stream, line in zip(streams, lines, strict=True):
                if stream:
                    stream.write(line + "\n")
            counts.update(kept=1, rated=quality is not None, rejected=bool(record.rejected))
            counts.update(earlier=any(earlier), cut=source.is_cut)
    return counts
