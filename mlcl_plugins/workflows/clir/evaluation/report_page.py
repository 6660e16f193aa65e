"""The HTML page that says whether search got better, and shows where."""

import itertools
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlcl_plugins.clir.candidates.features import PAIR, pair_terms
from mlcl_plugins.clir.forest.packed import starts
from mlcl_plugins.clir.forest.programme import feature_totals
from mlcl_plugins.clir.labels.labelled import is_made
from mlcl_plugins.clir.labels.privacy import MIN_QUERIES, QueryPrivacy
from mlcl_plugins.clir.search.collection import find_corpus, read_documents
from mlcl_plugins.clir.search.engines import Words, surface_words
from mlcl_plugins.clir.translators.embedded import Translator
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.model import Model, Rescorer
from mlcl_plugins.files.html import write_page
from mlcl_plugins.workflows.clir.data.private_features import privacy_of
from mlcl_plugins.workflows.clir.evaluation.comparison import Comparison, System

_PAIRS, _EXAMPLES, _SHOWN_TERMS, _UNTRANSLATED = 12, 5, 16, 30
_SAMPLES, _SAMPLE_HITS, _TITLE_CHARACTERS = 10, 3, 80
_SURVEYED_QUERIES = 3000


class _MovedPair(NamedTuple):
    source: str
    target: str
    weight: float
    before: float  # uses
    after: float


class _Untranslated(NamedTuple):
    words: list[tuple[str, int, str | None]]  # each with its queries, and what tuning made of it
    affected: int  # queries
    surveyed: int


class _Example(NamedTuple):
    id: str
    source: str
    translation: str
    words: Words
    before: float  # average precision
    after: float


class _Sample(NamedTuple):
    source: str
    before: list[str]  # the ids of its first hits
    after: list[str]


def write_report_page(
    path: Path, comparison: Comparison, metrics: dict[str, Any], documents: Path | None
) -> None:
    shown = comparison.best_tuned if comparison.chosen is comparison.baseline else comparison.chosen
    before, after = (
        system.outcomes[comparison.measured].values["map"]
        for system in (comparison.baseline, shown)
    )
    privacy = privacy_of(comparison.data)
    is_known = comparison.measured not in comparison.model_labelled
    samples = [] if is_known else _samples(comparison, privacy)
    write_page(
        path,
        "clir_report.html",
        metrics=metrics,
        is_known=is_known,
        samples=samples,
        titles=_titles(samples, documents) if documents and samples else {},
        shown=shown.name,
        best_tuned=comparison.best_tuned.name,
        bars=_bars(after - before),
        wins=int((after > before).sum()),
        losses=int((after < before).sum()),
        ties=int((after == before).sum()),
        pairs=_moved_pairs(comparison, privacy),
        examples=_examples(comparison, shown, before, after, privacy) if is_known else [],
        untranslated=_untranslated(comparison, privacy),
        min_queries=MIN_QUERIES if privacy.private else None,
        has_encoder_alone=_has_encoder_alone(comparison.sources),
    )


def _samples(comparison: Comparison, privacy: QueryPrivacy) -> list[_Sample]:
    """The first that may be shown, and real ones before made ones. No label has a say in it."""
    places = [
        (name, number)
        for made in (False, True)
        for name, split in reversed(comparison.splits.items())
        for number, key in enumerate(split.ids)
        if is_made(key) == made and privacy.may_show(key)
    ]
    before, after = comparison.baseline, comparison.chosen
    indexes = {s.name: comparison.data.index.scored_by(s.scoring) for s in (before, after)}

    def sample(name: str, number: int) -> _Sample:
        split, hits = comparison.splits[name], []
        for system in (before, after):
            index, query = indexes[system.name], system.outcomes[name].queries[number]
            ranking = index.search(query, _SAMPLE_HITS, without=split.judged[number].itself)
            hits.append(index.ids(ranking.documents))
        return _Sample(" ".join(split.sentences[number]), *hits)

    return [sample(*place) for place in places[:_SAMPLES]]


def _titles(samples: list[_Sample], documents: Path) -> dict[str, str]:
    """Of their hits. A document without a title shows its first words."""
    wanted = {key for sample in samples for key in (*sample.before, *sample.after)}
    return {
        key: textwrap.shorten((title or text)[:1000], _TITLE_CHARACTERS, placeholder=" …")
        for _, key, title, text, _ in read_documents(find_corpus(documents), quiet=True)
        if key in wanted
    }


def _untranslated(comparison: Comparison, privacy: QueryPrivacy) -> _Untranslated | None:
    """None where the words' translator is not ours, or the queries are not the user's."""
    data = comparison.data
    splits = map(data.split, reversed(data.sizes))
    queries = (
        own for s in splits for key, own in zip(s.ids, s.sentences, strict=True) if not is_made(key)
    )
    surveyed = list(itertools.islice(queries, _SURVEYED_QUERIES))
    if not data.has_translator or not surveyed:
        return None
    # Untuned, since a grown lexicon has a guess for nearly every word, right or wrong.
    untuned = comparison.translator(comparison.untuned_model())
    lost = [untuned.untranslated("\n".join(sentences)) for sentences in surveyed]
    counts = Counter(word for words in lost for word in words if word in privacy.common_words)

    def guess(word: str) -> str | None:
        query = comparison.chosen_translator.translate(word).query
        return max(surface_words(query, data.index), key=lambda w: w[1], default=(None,))[0]

    words = [(word, count, guess(word)) for word, count in counts.most_common(_UNTRANSLATED)]
    return _Untranslated(words, sum(map(bool, lost)), len(lost))


def _has_encoder_alone(sources: Mixture | Translator | None) -> bool:
    if not isinstance(sources, Mixture):
        return False
    return not (sources.dictionary or sources.parallel or sources.outside)


def _bars(changes: np.ndarray) -> list[tuple[int, int, float]]:
    """The queries by falling gain: where each run of equal changes starts, its width and change."""
    losses, widths = np.unique(-changes.round(2), return_counts=True)
    return list(zip(starts(widths).tolist(), widths.tolist(), (-losses).tolist(), strict=False))


def _feature_uses(comparison: Comparison, model: Model) -> np.ndarray:
    data, size = comparison.data, len(comparison.data.names.features)
    rescorer = Rescorer(model, data.index, data.names)
    queries = comparison.splits[comparison.measured].queries(grown=bool(model.grown))
    uses = np.zeros(size)
    for batch in rescorer.batches(queries):
        counts = batch.infer(rescorer.scores(batch.forest), viterbi=not model.posterior).counts
        uses += feature_totals(batch.forest, counts, size)
    return uses


def _moved_pairs(comparison: Comparison, privacy: QueryPrivacy) -> list[list[_MovedPair]]:
    """The pairs that gained most and lost most, by their weight times their change in use."""
    data, model = comparison.data, comparison.best_model
    names, index = data.names.features.strings, data.index
    weights = model.weights.array(names)
    before, after = (_feature_uses(comparison, each) for each in (Model.untuned(data), model))
    pairs = (pair_terms(name) if name.startswith(PAIR) else ("", "") for name in names)
    is_pair = [bool(target) and source in privacy.common_terms for source, target in pairs]
    moved_by_weight = np.sign(weights) == np.sign(after - before)
    movement = abs(weights) * (after - before) * moved_by_weight * is_pair

    def row(feature: int) -> _MovedPair:
        source, term = pair_terms(names[feature])
        target = index.surfaces[index.terms[term]] if term in index.terms else term
        return _MovedPair(source, target, weights[feature], before[feature], after[feature])

    return [
        [row(f) for f in np.argsort(-signed, kind="stable")[:_PAIRS] if signed[f] > 0]
        for signed in (movement, -movement)
    ]


def _examples(
    comparison: Comparison,
    shown: System,
    before: np.ndarray,
    after: np.ndarray,
    privacy: QueryPrivacy,
) -> list[list[_Example]]:
    """The queries that gained most, and those that lost most. If none moved, the first."""
    data, split = comparison.data, comparison.splits[comparison.measured]
    untuned = Rescorer(Model.untuned(data), data.index, data.names)
    queries = shown.outcomes[comparison.measured].queries

    def example(number: int) -> _Example:
        ((translation, _),) = untuned.translations(split.query(number, grown=False))
        strongest = surface_words(queries[number], data.index)[:_SHOWN_TERMS]
        words = sorted(strongest, key=lambda word: -word[1])
        source = " ".join(split.sentences[number])
        key = "" if split.ids[number] in privacy.private else split.ids[number]
        return _Example(key, source, translation, words, before[number], after[number])

    showable = np.array([privacy.may_show(key) for key in split.ids])
    gains, losses = (
        [example(n) for n in np.argsort(-change, kind="stable")[:_EXAMPLES] if change[n] > 0]
        for change in ((after - before) * showable, (before - after) * showable)
    )
    if (after != before).any() or not showable.any():
        return [gains, losses]
    return [[example(int(showable.argmax()))], []]
