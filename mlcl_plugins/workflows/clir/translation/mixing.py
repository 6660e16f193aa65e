"""Gather the user's sources of translation into one stored mixture."""

import itertools
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.labels.privacy import QueryPrivacy
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.dictionaries.direction import oriented_entries
from mlcl_plugins.clir.translators.headwords import Headwords
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.clir.translators.memories import read_memory
from mlcl_plugins.clir.translators.mixture import stored
from mlcl_plugins.clir.translators.mixture.neighbours import save_neighbours
from mlcl_plugins.clir.translators.mixture.spans import SpanFinder
from mlcl_plugins.clir.translators.mixture.stored import CandidateFormat, Mixture
from mlcl_plugins.clir.translators.mixture.vocabulary import (
    commonest_words,
    likeness,
    save_vocabulary,
)
from mlcl_plugins.clir.translators.phrases import phrase_lexicons
from mlcl_plugins.clir.translators.training import ParallelText
from mlcl_plugins.files.errors import note, warn
from mlcl_plugins.files.writing import MANIFEST, kind_of, protect_inputs, whole_folder
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.encoder import SentenceEncoder
from mlcl_plugins.text.function_words import function_words

WIDTH = 12  # translations of a word, by default

_DICTIONARY_KIND = "a dictionary's table"
# The commonest words that are encoded: of the documents, of the tuning queries, of parallel text.
_MAX_TARGETS, _MAX_QUERY_WORDS, _MAX_PARALLEL_WORDS = 50_000, 50_000, 5_000


class Sources(NamedTuple):
    parallel: Sequence[tuple[Path, Path]]
    dictionaries: Sequence[Path]  # files, or the one folder that `write_dictionary` made of them
    memories: Sequence[Path]
    encoder: str | None
    outside: CandidateFormat | None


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
    languages = source.language, target.language
    pairs = [pair for path in sources.memories for pair in read_memory(path, *languages)]
    encoder = SentenceEncoder(sources.encoder) if sources.encoder else None
    with whole_folder(out, kind=stored.KIND, version=stored.VERSION) as (folder, manifest):
        if sources.dictionaries and kind_of(table := sources.dictionaries[0]) == _DICTIONARY_KIND:
            unlisted = shutil.ignore_patterns(MANIFEST)
            shutil.copytree(table, folder, ignore=unlisted, dirs_exist_ok=True)
        elif sources.dictionaries:
            _save_dictionary(folder, sources.dictionaries, headwords, index)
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
            dictionary=bool(sources.dictionaries),
            outside=sources.outside,
        )
        if encoder:
            known = _words_to_encode(Mixture.described(folder, about), sentences, common, privacy)
            targets = [word for word in commonest_words(index) if word.isalpha()][:_MAX_TARGETS]
            note(f"Encoding {len(targets):,} words of the documents and {len(known):,} others.")
            save_neighbours(folder, encoder, targets or index.surfaces[:1], known)
        manifest |= about | {"encoder": sources.encoder}
    return Mixture.load(out)


def write_dictionary(
    dictionaries: Sequence[Path],
    out: Path,
    *,
    index: Path,
    query_lang: str,
    doc_lang: str,
    pretokenized: bool,
) -> None:
    """A large dictionary takes longest to read, so a recipe keeps it for every later mixture.

    It serves for any documents in `doc_lang`, the language of `index`.
    """
    protect_inputs([out], dictionaries)
    source = Analyser(query_lang, pretokenized)
    with whole_folder(out, kind=_DICTIONARY_KIND, version=1) as (folder, _):
        _save_dictionary(
            folder, dictionaries, Headwords(source, function_words(source)), Index(index)
        )


def _save_dictionary(
    folder: Path, paths: Sequence[Path], headwords: Headwords, index: Index
) -> None:
    entries = [oriented_entries(path, headwords.analyser.language, index) for path in paths]
    count = stored.save_dictionary(folder, itertools.chain(*entries), headwords)
    note(f"The dictionary has {count:,} translations of words and short phrases.")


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
