"""Gather the user's sources of translation into one stored mixture."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.candidates.lists import ReaderContext
from mlcl_plugins.clir.candidates.reading import beside, candidates_in, read_all_candidates
from mlcl_plugins.clir.candidates.weights import read_weights
from mlcl_plugins.clir.labels.privacy import QueryPrivacy
from mlcl_plugins.clir.search.collection import read_ids
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.dictionaries.direction import oriented_entries
from mlcl_plugins.clir.translators.headwords import Headwords
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.clir.translators.memories import read_memory
from mlcl_plugins.clir.translators.mixture import stored
from mlcl_plugins.clir.translators.mixture.neighbours import save_neighbours
from mlcl_plugins.clir.translators.mixture.outside import expected_words
from mlcl_plugins.clir.translators.mixture.spans import SpanFinder
from mlcl_plugins.clir.translators.mixture.stored import CandidateFormat, Mixture
from mlcl_plugins.clir.translators.mixture.vocabulary import (
    commonest_words,
    likeness,
    save_vocabulary,
)
from mlcl_plugins.clir.translators.phrases import phrase_lexicons
from mlcl_plugins.clir.translators.training import ParallelText
from mlcl_plugins.files.errors import InputError, excerpt, note, warn
from mlcl_plugins.files.writing import whole_folder
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.encoder import SentenceEncoder
from mlcl_plugins.text.function_words import function_words

# The commonest words that are encoded: of the documents, of the tuning queries, of parallel text.
_MAX_TARGETS, _MAX_QUERY_WORDS, _MAX_PARALLEL_WORDS = 50_000, 50_000, 5_000


class Sources(NamedTuple):
    parallel: Sequence[tuple[Path, Path]]
    dictionaries: Sequence[Path]
    memories: Sequence[Path]
    encoder: str | None
    outside: CandidateFormat | None


class OutsideCandidates:
    """A folder of a translator's output, as `mlcl clir prepare` takes it."""

    def __init__(
        self, folder: Path, weights: Sequence[Path], format: str | None, plf_probabilities: bool
    ) -> None:
        if not weights and (folder / "weights").is_file():
            weights = [folder / "weights"]
        self._folder, self._format = folder, format
        self._weights = read_weights(weights)
        self.reading = CandidateFormat(replace(self._weights, origin=""), plf_probabilities)

    def expected_words(self, split: str, ids: list[str]) -> Iterator[Mapping[str, float]]:
        """For each of `ids`. A query's first sentence gets all, however the translator split it."""
        path = candidates_in(self._folder, split)
        ids_path = beside(path, ".ids")
        reading = ReaderContext(
            keep_total=not self._weights.origin,
            plf_probabilities=self.reading.plf_probabilities,
            query_ids=read_ids(ids_path),
        )
        if set(ids).isdisjoint(reading.query_ids):
            raise InputError(
                f"{ids_path}: no id is that of a {split} query, such as {excerpt(ids[0])}. "
                "Write the file with `mlcl clir queries`."
            )
        forests = read_all_candidates(path, reading, self._format, ids_path=ids_path)
        found = expected_words(forests, reading.names, self._weights)
        by_query: dict[str, Counter] = defaultdict(Counter)
        for query, counts in zip(reading.query_ids, found, strict=True):
            by_query[query].update(counts)
        self._weights.check(reading.names, path)
        return (by_query.pop(query, {}) for query in ids)


def build_mixture(
    out: Path,
    sources: Sources,
    index: Index,
    source: Analyser,
    *,
    width: int,
    sentences: Mapping[str, Sequence[str]],
    privacy: QueryPrivacy | None,
) -> Mixture:
    """`sentences` holds each split's, for the encoder."""
    if source.language == "und" and not source.pretokenized:
        warn("without --query-lang, inflected words and function words are not recognised.")
    headwords, target = Headwords(source, function_words(source)), index.analyser
    entries = [oriented_entries(path, source.language, index) for path in sources.dictionaries]
    languages = source.language, target.language
    pairs = [pair for path in sources.memories for pair in read_memory(path, *languages)]
    encoder = SentenceEncoder(sources.encoder) if sources.encoder else None
    with whole_folder(out, kind=stored.KIND, version=stored.VERSION) as (folder, manifest):
        if entries:
            count = stored.save_dictionary(folder, itertools.chain(*entries), headwords)
            note(f"The dictionary has {count:,} translations of words and short phrases.")
        save_vocabulary(folder, index)
        common: list[str] = []
        alike = None
        if pairs:
            note(f"The translation memories have {len(pairs):,} pairs of texts.")
        if sources.parallel or pairs:
            text = ParallelText(sources.parallel, source, target, pairs)
            stored.save_lexicons(folder, _lexicons(text, headwords), headwords)
            uses = np.bincount(text.targets.words, minlength=len(text.words))
            alike = likeness(text.words.strings, uses, index)
            common = text.commonest[:_MAX_PARALLEL_WORDS]
        about = stored.describe_mixture(
            headwords,
            target,
            width=width,
            parallel_likeness=alike,
            dictionary=bool(entries),
            outside=sources.outside,
        )
        if encoder:
            known = _words_to_encode(Mixture.described(folder, about), sentences, common, privacy)
            targets = [word for word in commonest_words(index) if word.isalpha()][:_MAX_TARGETS]
            note(f"Encoding {len(targets):,} words of the documents and {len(known):,} others.")
            save_neighbours(folder, encoder, targets or index.surfaces[:1], known)
        manifest |= about | {"encoder": sources.encoder}
    return Mixture.load(out)


def _lexicons(text: ParallelText, headwords: Headwords) -> Iterator[Lexicon]:
    yield text.lexicon()
    if headwords.is_unspaced:
        idle = set(map(headwords.analyser.term, headwords.function_words))
        yield from phrase_lexicons(text, idle)


def _words_to_encode(
    without_encoder: Mixture,
    sentences: Mapping[str, Sequence[str]],
    common: list[str],
    privacy: QueryPrivacy | None,
) -> dict[str, str]:
    """The commonest form of each key. Dev and test queries get only what a new query would."""
    headwords, span_finder = without_encoder.headwords, SpanFinder(without_encoder)
    counts = {
        split: Counter(word for sentence in own for word in headwords.analyser.words(sentence))
        for split, own in sentences.items()
    }
    words = [word for word, _ in counts.pop("train", Counter()).most_common(_MAX_QUERY_WORDS)]
    words += [word for own in counts.values() for word in own if span_finder.needs_encoder(word)]
    if privacy:  # the others are encoded whenever they are met, and not stored
        words = [word for word in words if word in privacy.common_words]
    words += common
    useful = (word for word in words if word.isalpha() and word not in headwords.function_words)
    return {headwords.key([word]): word for word in reversed(list(useful))}
