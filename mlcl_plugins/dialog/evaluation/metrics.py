"""The automatic metrics of section 3.3, from per-response statistics that resample cheaply."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import sacrebleu
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from scipy.sparse import csr_array

from mlcl_plugins import __version__
from mlcl_plugins.dialog.data.repetition import (
    borrowed_share,
    is_echo,
    is_loop,
    without_punctuation,
)
from mlcl_plugins.dialog.data.vectors import WordVectors, read_vectors, unit
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.text.characters import lower, tidy
from mlcl_plugins.text.languages import UNSPACED, guess_language, language_code
from mlcl_plugins.text.segmenters import chinese_words, separate_words
from mlcl_plugins.text.tokenizer import join_subwords

ORDERS = 3
EMBEDDING_METRICS = ("average", "extrema", "greedy")
SCORE = "score"  # from a checker, a reward model or a calibrator, on its own scale
LABELS = {
    SCORE: "Judge's score",
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "bleu3": "BLEU-3",
    "cumulative_bleu2": "BLEU-1..2",
    "cumulative_bleu3": "BLEU-1..3",
    "average": "Average",
    "extrema": "Extrema",
    "greedy": "Greedy",
    "dist1": "Dist-1",
    "dist2": "Dist-2",
    "echo": "Echo",
    "length": "Length",
    "perplexity": "Perplexity",
    "relevance": "Relevance",
    "relevance_no_echo": "Relevance, echoes as 0",
    "borrowed": "Borrowed",
    "loop": "Loop",
    "commonest": "Commonest",
    "words": "Distinct words",
}
HABITS = ("echo", "length", "borrowed", "loop", "commonest", "words")
_DIGITS = {"length": 1, "perplexity": 1, "relevance": 4, "relevance_no_echo": 4, "words": 0}
_TOKENIZE_13A = Tokenizer13a()


def columns_of(
    metrics: Collection[str], *, cumulative: bool = True, habits: bool | None = None
) -> dict[str, str]:
    """The labels of these metrics, in the order that tables show them.

    `habits` keeps only those of `HABITS`, or only the others.
    """
    return {
        key: label
        for key, label in LABELS.items()
        if key in metrics
        and (cumulative or not key.startswith("cumulative"))
        and habits in (None, key in HABITS)
    }


def shown(metric: str, value: float) -> str:
    digits = 2 if "bleu" in metric else _DIGITS.get(metric, 3)
    return f"{value:.{digits}f}"


class Statistics:
    """One system's responses, reduced to what the metrics need."""

    def __init__(
        self, words: list[list[str]], overlap: np.ndarray, means: dict[str, np.ndarray]
    ) -> None:
        self.overlap = overlap  # (responses, 8): 3 match counts, 3 totals, both lengths
        self.means = means | {"length": np.array([len(response) for response in words])}
        self.means["loop"] = np.array([is_loop(response) for response in words], dtype=float)
        # Equal for responses that differ only in case and punctuation.
        kinds: dict[tuple[str, ...], int] = {}
        plain = (tuple(without_punctuation(response)) for response in words)
        self.kinds = np.array([kinds.setdefault(text, len(kinds)) for text in plain])
        self._ngrams = {order: _ngram_counts(words, order) for order in (1, 2)}

    def metrics(self, chosen: np.ndarray | None = None) -> dict[str, float]:
        """The corpus-level values, over the responses that a boolean mask chooses."""
        mask = np.ones(len(self.overlap)) if chosen is None else chosen.astype(float)
        result = bleu(mask @ self.overlap)
        for order, table in self._ngrams.items():
            counts = table @ mask
            result[f"dist{order}"] = np.count_nonzero(counts) / max(counts.sum(), 1)
        result["words"] = int(np.count_nonzero(self._ngrams[1] @ mask))
        result["commonest"] = np.bincount(self.kinds, mask).max() / mask.sum()
        result |= {name: mask @ values / mask.sum() for name, values in self.means.items()}
        return {name: float(value) for name, value in result.items()}

    def metrics_without_references(self) -> dict[str, float]:
        """Those that mean something for the references themselves."""
        return {
            name: value
            for name, value in self.metrics().items()
            if "bleu" not in name and name not in EMBEDDING_METRICS
        }


class Evaluator:
    """Scores raw text, in lower case, against one or more references for each query."""

    def __init__(self, references: Sequence[Sequence[str]], *, lang: str | None = None) -> None:
        self._language = language_code(lang or guess_language(references[0][:1000]))
        self._chinese = self._language == "zh"
        self._references = [list(map(self._plain, row)) for row in zip(*references, strict=True)]
        self._bleu = sacrebleu.BLEU(
            tokenize="zh" if self._chinese else "13a", max_ngram_order=ORDERS, effective_order=True
        )

    def words(self, text: str) -> list[str]:
        text = self._plain(text)
        return chinese_words(text) if self._chinese else _TOKENIZE_13A(text).split()

    def overlap(self, index: int, response: str) -> list[int]:
        references = [text for text in self._references[index] if text.strip()] or [""]
        found = self._bleu.sentence_score(self._plain(response), references)
        return [*found.counts, *found.totals, found.sys_len, found.ref_len]

    def statistics(
        self,
        systems: Sequence[Sequence[str]],
        *,
        queries: Sequence[str] | None = None,
        vectors: PathLike | None = None,
    ) -> list[Statistics]:
        """A system may answer only the first queries. With their text, echoes are counted."""
        tokenised = [[self.words(response) for response in system] for system in systems]
        references = [[self.words(text) for text in row] for row in self._references]
        asked = [] if queries is None else [self.words(query) for query in queries]
        table = None
        if vectors:
            wanted = {w for group in (*tokenised, *references) for words in group for w in words}
            table = read_vectors(vectors, wanted)
            if not table.table:
                raise InputError(f"{vectors} has none of the words. Give this language's vectors.")
        results = []
        for system, words in zip(systems, tokenised, strict=True):
            overlap = np.array([self.overlap(*numbered) for numbered in enumerate(system)])
            means = _embedding_metrics(words, references[: len(words)], table) if table else {}
            if asked:
                pairs = [list(map(without_punctuation, p)) for p in zip(asked, words, strict=False)]
                means["echo"] = np.array([is_echo(*pair) for pair in pairs], dtype=float)
                means["borrowed"] = np.array([borrowed_share(*pair) for pair in pairs])
            results.append(Statistics(words, overlap, means))
        return results

    def signature(self, vectors: PathLike | None = None) -> str:
        words = {"zh": "jieba", "ja": "mecab-ipadic"}.get(self._language)
        words = words or ("icu" if self._language in UNSPACED else "13a")
        tokenizers = f"bleu-tok:{'zh' if self._chinese else words}|words:{words}"
        return (
            f"nrefs:{len(self._references[0])}|case:lower|{tokenizers}|bleu:order-n*bp|smooth:none"
            f"|dist:over-ngrams|vectors:{Path(vectors).name if vectors else 'none'}"
            f"|sacrebleu:{sacrebleu.__version__}|mlcl:{__version__}"
        )

    def _plain(self, text: str) -> str:
        """In lower case, with blanks between words. Chinese BLEU is on characters, as is usual."""
        text = lower(tidy(join_subwords(text)), self._language)
        return text if self._chinese else separate_words(text, self._language)


def bleu(overlap: np.ndarray) -> dict[str, float]:
    """`bleuN` is the order-n precision times the brevity penalty, as Table 2's values suggest."""
    matches, totals, (length, reference_length) = np.split(overlap, [ORDERS, 2 * ORDERS])
    penalty = np.exp(min(1 - reference_length / length, 0)) if length else 0.0
    precisions = matches / np.maximum(totals, 1)
    result = {f"bleu{n}": 100 * penalty * precisions[n - 1] for n in range(1, ORDERS + 1)}
    for n in range(2, ORDERS + 1):
        result[f"cumulative_bleu{n}"] = 100 * penalty * precisions[:n].prod() ** (1 / n)
    return result


def embedding_similarities(response: np.ndarray, reference: np.ndarray) -> list[float]:
    """Average, extrema and greedy matching (Liu et al., 2016) of two (words, dim) arrays."""
    cosines = unit(response) @ unit(reference).T
    return [
        unit(response.sum(0)) @ unit(reference.sum(0)),
        unit(_extrema(response)) @ unit(_extrema(reference)),
        (cosines.max(0).mean() + cosines.max(1).mean()) / 2,
    ]


def _embedding_metrics(
    responses: list[list[str]], references: list[list[list[str]]], vectors: WordVectors
) -> dict[str, np.ndarray]:
    """Each metric takes its best reference. An empty response or reference scores 0."""
    scores = np.zeros((len(responses), len(EMBEDDING_METRICS)))
    for index, (words, row) in enumerate(zip(responses, references, strict=True)):
        if words and any(row):
            found = [embedding_similarities(vectors.of(words), vectors.of(r)) for r in row if r]
            scores[index] = np.max(found, axis=0)
    return dict(zip(EMBEDDING_METRICS, scores.T, strict=True))


def _ngram_counts(responses: list[list[str]], order: int) -> csr_array:
    """(distinct n-grams, responses)"""
    ids: dict[object, int] = {}
    cells = [
        (ids.setdefault(ngram, len(ids)), column)
        for column, words in enumerate(responses)
        for ngram in (words if order == 1 else itertools.pairwise(words))
    ]
    places = np.array(cells, dtype=int).reshape(-1, 2).T
    return csr_array((np.ones(len(cells)), tuple(places)), shape=(len(ids), len(responses)))


def _extrema(vectors: np.ndarray) -> np.ndarray:
    highest, lowest = vectors.max(0), vectors.min(0)
    return np.where(highest > -lowest, highest, lowest)
