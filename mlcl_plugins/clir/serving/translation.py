"""The one way from a query to its weighted terms, for every command, the service and the report.

A query's typos are corrected, and its compounds split where a glossary says so. It is then
translated into forests. The glossary edits those, the model scores them, and the expected counts
of their words become the weights.
"""

import functools
import gc
import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import regex

from mlcl_plugins.clir.candidates.lists import TOTAL, ReaderContext, text_list
from mlcl_plugins.clir.candidates.reading import read_all_candidates
from mlcl_plugins.clir.forest.packed import Forest, Names, by_query, concatenate
from mlcl_plugins.clir.forest.programme import infer
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.serving.links import Link, Linker, Target
from mlcl_plugins.clir.serving.weighting import TermWeighter, Translation
from mlcl_plugins.clir.translators.embedded import Decoder, Translator
from mlcl_plugins.clir.translators.glossary import Rule
from mlcl_plugins.clir.translators.mixture.decoder import MixtureDecoder
from mlcl_plugins.clir.translators.mixture.outside import expected_words
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.translators.mixture.typos import Speller
from mlcl_plugins.clir.tuning.data import Split
from mlcl_plugins.clir.tuning.glossary_filter import GlossaryFilter
from mlcl_plugins.clir.tuning.growth import GrownLattices
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.text.analyser import split_sentences
from mlcl_plugins.text.function_words import function_words
from mlcl_plugins.text.punctuation import QUOTATION, STRAIGHT_QUOTATION
from mlcl_plugins.text.segmenters import UNSPACED_LETTER

Translations = Iterator[tuple[str, Translation]]  # by the query's id

_CACHED_WORDS = 10_000
_TYPED_COUNT = 0.5  # of a corrected word as it was typed
_UNSPACED = regex.compile(UNSPACED_LETTER)
_LONG_CHARACTERS = 200  # longer queries have their own session, so that short ones need not wait
# A quotation, or a word that has no digit, in a script that is spelt: an alphabet, or katakana.
_ALPHABETIC = r"[\p{Ll}\p{Lu}\p{Arabic}\p{Hebrew}\p{M}]"
_SPELT = regex.compile(
    rf"{QUOTATION.pattern}|((?<!{_ALPHABETIC}|\d){_ALPHABETIC}{{3,}}+(?![\d+])|[ァ-ヺー]{{4,}})"
)


class QueryTranslator:
    """Safe to share between threads. For typed queries, its memory is bounded."""

    def __init__(
        self,
        model: Model,
        translator: Mixture | Translator | None,
        index: Index,
        max_terms: int | None = None,
    ) -> None:
        self._model, self._translator, self._index = model, translator, index
        self._weighter = TermWeighter(model, index, max_terms)
        self._grown = model.grown_lexicon()
        self._outside = translator.outside if isinstance(translator, Mixture) else None
        analysers = model.query_analyser, model.document_analyser
        self._glossary = GlossaryFilter(model.glossary, *analysers) if model.glossary else None
        self._parts = functools.lru_cache(_CACHED_WORDS)(self._compound_parts)
        self._typo = functools.lru_cache(_CACHED_WORDS)(self._word_and_correction)
        self._sessions: dict[bool, _Session] = {}  # by whether their queries are long

    def translate(self, text: str, translation: str | None = None) -> Translation:
        """A typed query. `translation` is an outside translator's."""
        meant, corrections = self.corrected(text) if translation is None else (text, {})
        source, is_long = self._split_compounds(meant), _is_long(text + (translation or ""))
        session = self._session(is_long)
        if _UNSPACED.search(source):
            self._model.query_analyser.words(source)  # which may have to load a segmenter
        session.look_up(source)  # before the lock, so that a slow word delays no other query
        with session.lock:
            translated = self._weigh(meant, session, *session.forests(source, translation))
        if session.linker.is_full and self._sessions.get(is_long) is session:
            self._sessions[is_long] = self._new_session()
            del session
            gc.collect()  # a decoder and its caches refer to each other
        # An engine's index may have the word as it was typed.
        typed = [(Link(word, Target.of(word, self._index)), _TYPED_COUNT) for word in corrections]
        uses = translated.uses + typed
        return replace(translated, text=text, uses=uses, is_from_text=translation is None)

    def corrected(self, text: str) -> tuple[str, dict[str, str]]:
        """The text without its typos, and what each became. A long text was not typed."""
        typos = [] if _is_long(text) else list(filter(self._typo, _SPELT.findall(text)))
        if not typos:
            return text, {}
        pinned = self._glossary.pinned_words(text) if self._glossary else ()
        found = {
            each: typo for each in typos if (typo := self._typo(each)) and typo[0] not in pinned
        }
        meant = _SPELT.sub(lambda word: found[word[1]][1] if word[1] in found else word[0], text)
        return meant, dict(found.values())

    def untranslated(self, text: str) -> list[str]:
        """The words that no source, grown lexicon or glossary translates, and no document has."""
        analyser, session = self._model.query_analyser, self._session(_is_long(text))
        text = self._split_compounds(self.corrected(text)[0])
        lost = session.decoder.untranslated(text) if session.decoder else analyser.words(text)
        pinned = self._glossary.pinned_words(text) if self._glossary and lost else ()
        unquoted = set(analyser.words(self._unquoted(text))) if lost else ()
        return [
            word
            for word in dict.fromkeys(lost)
            if word not in function_words(analyser) and word not in pinned
            if not (session.grown and word in unquoted and session.grown.knows(word))
            if not len(self._index.query(word).terms)
        ]

    def encodes_over(self, limit: int, text: str) -> bool:
        """Whether more than `limit` different words of the text would go to the encoder."""
        decoder = self._session(_is_long(text)).decoder
        if len(text) <= limit or not isinstance(decoder, MixtureDecoder):
            return False
        words = dict.fromkeys(self._model.query_analyser.words(text))
        unknown = filter(decoder.span_finder.is_for_encoder, words)
        return any(itertools.islice(unknown, limit, None))

    def warm_up(self) -> None:
        self.translate("0")
        self._sessions.clear()  # the service exempts what exists by now from garbage collection
        if isinstance(self._translator, Mixture) and self._translator.neighbours:
            try:
                self._translator.neighbours.start_encoder()
            except InputError as error:
                warn(f"queries with a word that no source knows will fail: {error}")

    def translate_split(self, split: Split, names: Names) -> Translations:
        """Prepared queries, from their stored forests unless the translator would make others."""
        linker = Linker(self._model, self._index, names)
        for number, (key, sentences) in enumerate(zip(split.ids, split.sentences, strict=True)):
            text = "\n".join(sentences)
            is_read_anew = (
                not self._outside and self._split_compounds(self.corrected(text)[0]) != text
            )
            if self._translator and (self._model.redecode or is_read_anew):
                yield key, self.translate(text)
            else:
                forest, goals = concatenate(split.query(number, grown=bool(self._grown)))
                yield key, self._decode(text, linker, forest, goals, None)

    def translate_file(
        self,
        path: PathLike,
        ids: Sequence[str],
        sentences: Sequence[str],
        *,
        format: str | None,
        plf_probabilities: bool,
        ids_path: PathLike,
    ) -> Translations:
        """An outside translator's candidates for the sentences. `ids` names each one's query."""
        session, outside = self._new_session(), self._outside
        weights = outside.weights if outside else self._model.weights
        reading = ReaderContext(
            Names() if outside else session.linker.names,
            keep_total=not outside or TOTAL in weights.values,
            plf_probabilities=outside.plf_probabilities if outside else plf_probabilities,
            sources=sentences,
            query_ids=ids,
        )
        reading.names.vectors.update(weights.vectors)
        forests = read_all_candidates(path, reading, format, ids_path=ids_path)
        if outside and isinstance(session.decoder, MixtureDecoder):  # as one source among others
            counts = expected_words(forests, reading.names, weights)
            sources = map(self._split_compounds, sentences)
            forests = map(session.decoder.with_outside, sources, counts)
        for key, own, found in by_query(ids, sentences, forests):
            sources = map(self._split_compounds, own)
            yield (
                key,
                self._weigh("\n".join(own), session, list(sources), found, is_foreign=not outside),
            )

    def _weigh(
        self,
        text: str,
        session: "_Session",
        sentences: list[str],
        forests: list[Forest],
        *,
        is_foreign: bool = False,
    ) -> Translation:
        """New forests, one for each sentence, which lack the model's pairs and grown words.

        Foreign ones may be of another translator than the model was tuned on.
        """
        added = list(map(session.linker.unaligned_scores, forests, sentences))
        for scores, forest in zip(added, forests, strict=True) if is_foreign else ():
            scores += session.linker.translator_scores(forest)
        if session.grown:
            forests = [*forests, session.grown.forest(" ".join(map(self._unquoted, sentences)))]
            added.append(np.zeros(forests[-1].num_edges))
        forest, goals = concatenate(forests)
        return self._decode(text, session.linker, forest, goals, np.concatenate(added))

    def _decode(
        self,
        text: str,
        linker: Linker,
        forest: Forest,
        goals: np.ndarray,
        added_scores: np.ndarray | None,
    ) -> Translation:
        """`added_scores` is None for a stored forest, which holds its pairs as features."""
        edges, links = linker.links(forest)
        scores = linker.feature_scores(forest)
        if added_scores is not None:
            scores += added_scores
            scores += np.bincount(edges, [link.score for link in links], len(scores))
        pins: list[Rule] = []
        if self._glossary:
            source = self._split_compounds(text)
            edited, penalties, pins = self._glossary.apply(source, forest, linker.names)
            if edited is not forest:
                forest, scores, (edges, links) = edited, scores + penalties, linker.links(edited)
        counts = infer(forest, scores, goals, viterbi=not self._model.posterior).counts
        uses = [use for use in zip(links, counts[edges].tolist(), strict=True) if use[1]]
        return self._weighter.weigh(text, uses, pins)

    def _word_and_correction(self, written: str) -> tuple[str, str] | None:
        """None for a word that is right, or that the grown lexicon or the glossary knows."""
        analyser, speller = self._model.query_analyser, self._session(False).speller
        if not written or not speller or analyser.pretokenized:
            return None
        word = "".join(analyser.words(written))
        if (self._grown and analyser.term(word) in self._grown.entries) or self._parts(word):
            return None
        return (word, meant) if (meant := speller.correction(word)) else None

    def _unquoted(self, text: str) -> str:
        """What the grown lexicon may translate. Only a mixture heeds quotation marks."""
        is_heeded = self._grown and isinstance(self._translator, Mixture)
        return STRAIGHT_QUOTATION.sub(" ", text) if is_heeded else text

    def _split_compounds(self, text: str) -> str:
        if not self._glossary or STRAIGHT_QUOTATION.search(text):  # splitting loses the marks
            return text
        return self._glossary.split_compounds(text, self._parts)

    def _compound_parts(self, word: str) -> list[str]:
        """Of a word that has no entry of its own, if a glossary has a rule for one of them."""
        analyser, translator, grown = self._model.query_analyser, self._translator, self._grown

        def is_listed(part: str) -> bool:
            return bool(translator and translator.has_entry(analyser.term(part)))

        def is_known(part: str) -> bool:
            is_grown = bool(grown and analyser.term(part) in grown.entries)
            return (is_listed(part) or is_grown) and part not in function_words(analyser)

        if not self._glossary or is_listed(word) or len(self._index.query(word).terms):
            return []
        return self._glossary.compound_parts(word, is_known)

    def _session(self, is_long: bool) -> "_Session":
        if session := self._sessions.get(is_long):
            return session
        return self._sessions.setdefault(is_long, self._new_session())

    def _new_session(self) -> "_Session":
        model, translator, names = self._model, self._translator, Names()
        decoder: MixtureDecoder | Decoder | None = None
        speller = None
        if isinstance(translator, Mixture):
            decoder = MixtureDecoder(translator, names)
            speller = Speller(translator, self._index, decoder.span_finder)
        elif translator:  # its weights choose a word's options, and must be those that were judged
            weights = model.weights.values if model.redecode else translator.weights
            decoder = Decoder(translator, names, weights)
        grown = GrownLattices(self._grown, model.query_analyser, names) if self._grown else None
        return _Session(Linker(model, self._index, names), decoder, speller, grown)


def _is_long(text: str) -> bool:
    return len(text) > _LONG_CHARACTERS


@dataclass(frozen=True)
class _Session:
    """All that shares one numbering of words, and so grows with each new word."""

    linker: Linker
    decoder: MixtureDecoder | Decoder | None
    speller: Speller | None
    grown: GrownLattices | None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def look_up(self, text: str) -> None:
        """Have the encoder see the text's unknown words. This alone needs no lock."""
        if isinstance(self.decoder, MixtureDecoder) and self.decoder.mixture.neighbours:
            self.decoder.span_finder.spans(text)

    def forests(self, text: str, translation: str | None) -> tuple[list[str], list[Forest]]:
        """Sentences, and the forest of each. With no translator, a text stands for itself."""
        decoder = self.decoder
        if translation is None and decoder:
            sentences = split_sentences(text)
            return sentences, list(map(decoder.lattice, sentences))
        if translation is None:
            translation = text
        if isinstance(decoder, MixtureDecoder) and decoder.mixture.outside:
            return [text], [decoder.with_outside(text, Counter(translation.split()))]
        return [text], [text_list([(translation, {})], "a translation", self.linker.names)]
