"""The few measures of an answer that the ready calibrator weighs, from the cheapest up."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlcl_plugins.dialog.calibrator.pretrained import ENCODERS
from mlcl_plugins.dialog.calibrator.pretrained.likelihood import AnswerLikelihood, valid
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.dialog.data.repetition import copied_share, repeated_ngrams
from mlcl_plugins.dialog.data.vectors import unit
from mlcl_plugins.text.encoder import SentenceEncoder
from mlcl_plugins.text.pretrained import Pretrained

_TURNS, _TURN_START, _TURN_END = 4, 400, 200  # what the models read of a context, in characters
_SENTENCE = re.compile(r"\S.{0,299}?(?:[.!?](?=\s)|$)|\S.{0,299}", re.MULTILINE)
_PASSAGE = re.compile(r"\S.{0,799}(?=\s|$)|\S{1,800}", re.DOTALL)
_CLAUSE = re.compile(r"\w[^,;:.!?\n]{0,200}")
_ADDRESS = re.compile(r"\b(you|your|yourself|u|ur)\b", re.IGNORECASE)
_ASKS_FOR_A_PART = re.compile(
    r"\b(role.?play|in character|pretend|act as|play (an?|the)|insult|roast|rude|villain)", re.I
)
_DIGITS, _FIRST_WORD = range(1014, 1024), 1996  # in BERT's vocabulary, which is sorted by frequency
_SHORT_SENTENCE = 40  # characters; a heading or a greeting is related to nothing
_STRAY = (0.05, 0.2), (0.5, 1.0)  # a sentence's cosine with the rest, and the factor for that
_LOOP = (0.4, 0.7), (1.0, 0.4)  # the share that is repeated, and the factor for that
_OPENING = 3  # words
_REMEMBERED = 20_000


class Signals:
    """A method gives (exchanges, measures) unless it says otherwise. Models load on first use."""

    def __init__(self) -> None:
        self._encoded: dict[str, np.ndarray] = {}

    def words(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """How many rare words the answer shares with its context, and the length of both."""
        rows = []
        for context, answer in self._pieces(exchanges):
            shared = _rarity({*context} & {*answer})
            sizes = np.log1p([shared, len(answer), len(context)])
            shares = [shared / (_rarity({*side}) + 1) for side in (answer, context)]
            rows.append([*sizes, *shares, math.sqrt(math.prod(shares))])
        return np.array(rows)

    def meaning(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """The whole answer's cosines with the query and with the nearest turn."""
        rows = []
        for turns, passages in self._vectors(exchanges, passages_of):
            cosines = turns @ unit(passages.sum(0))
            rows.append([cosines[-1], cosines.max()])
        return np.array(rows)

    def closest(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """The highest cosine of any part of the answer with the query, or with a sentence of it."""
        queries = [_turns(exchange)[-1] for exchange in exchanges]
        asked = self._encode_each([[query, *sentences_of(query)] for query in queries])
        answers = [exchange.response for exchange in exchanges]
        said = self._encode_each([passages_of(text) + sentences_of(text) for text in answers])
        return np.array([[(own @ theirs.T).max()] for own, theirs in zip(said, asked, strict=True)])

    def likelihood(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """How a language model reads the answer's start, in squashed nats.

        What the context adds to its likelihood, that of its first two tokens, and the most that
        the context adds to one token's.
        """
        rows, both = [], self._language_model.log_probabilities
        answers = [exchange.response for exchange in exchanges]
        contexts = list(map(_turns, exchanges))
        for after, alone in zip(
            both(contexts, answers), both([[]] * len(answers), answers), strict=True
        ):
            gain = after - alone
            rows.append([gain.sum() / 4, after[:2].sum() / 4, gain.max()])
        return np.arcsinh(rows)

    def content(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """The information in its new words, each counted once, and the share that it copies."""
        rows = []
        for context, answer in self._pieces(exchanges):
            rows.append([np.log1p(_rarity({*answer} - {*context})), copied_share(context, answer)])
        return np.array(rows)

    def coherence(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """(exchanges,) 1, or less where the answer loops or a sentence strays from the rest."""
        factors, vectors = [], self._vectors(exchanges, sentences_of)
        for (_, answer), (turns, sentences) in zip(self._pieces(exchanges), vectors, strict=True):
            own, rest = unit(sentences), unit(sentences.sum(0) - sentences)
            nearest = np.maximum((own * rest).sum(1), (own @ turns.T).max(1))
            is_long = np.linalg.norm(sentences, axis=1) > _SHORT_SENTENCE
            is_long[0] = False  # whether the start fits is for the heads to say
            repeated = len(repeated_ngrams(answer, 8)) / max(len(answer), 1)
            factors.append(
                np.interp(nearest[is_long].min(initial=1), *_STRAY) * np.interp(repeated, *_LOOP)
            )
        return np.array(factors)

    def queries(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """The query's vector and its length, which tell what kind of answer it calls for."""
        vectors = self.encode([_turns(exchange)[-1] for exchange in exchanges])
        return np.column_stack([vectors, np.log1p([len(e.query) for e in exchanges]) / 4])

    def orders(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """`queries`, and the vector of each one's first words, which its subject does not drown."""
        openings = [" ".join(e.query.split()[:_OPENING])[:_TURN_START] for e in exchanges]
        return np.hstack([self.queries(exchanges), self.encode(openings)])

    def remarks(self, exchanges: Sequence[Exchange]) -> list[np.ndarray]:
        """For each answer, (clauses, dim) of all that address the reader, as an insult does.

        An answer that was asked to play a part has none.
        """
        own = (
            "" if _ASKS_FOR_A_PART.search(" ".join(e.context)) else e.response for e in exchanges
        )
        found = [list(filter(_ADDRESS.search, _CLAUSE.findall(text))) for text in own]
        return self._encode_each(found)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Recent texts are encoded once, since several measures ask for the same ones."""
        if len(self._encoded) > _REMEMBERED:
            self._encoded.clear()
        if missing := [text for text in texts if text not in self._encoded]:
            self._encoded.update(
                zip(missing, self._encoder(list(map(valid, missing))), strict=True)
            )
        return np.array([self._encoded[text] for text in texts], np.float32)

    def _encode_each(self, groups: list[list[str]]) -> list[np.ndarray]:
        vectors = self.encode([text for group in groups for text in group])
        return np.split(vectors, np.cumsum([len(group) for group in groups])[:-1])

    def _vectors(
        self, exchanges: Sequence[Exchange], parts_of: Callable[[str], list[str]]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Of each one's turns, and of all its answer's parts. A part's is as long as its text."""
        texts = [parts_of(exchange.response) for exchange in exchanges]
        sized = [
            vectors * np.array([len(part) + 1 for part in parts])[:, None]
            for vectors, parts in zip(self._encode_each(texts), texts, strict=True)
        ]
        return list(zip(self._encode_each(list(map(_turns, exchanges))), sized, strict=True))

    def _pieces(self, exchanges: Sequence[Exchange]) -> list[list[list[int]]]:
        """The word pieces of each whole context and answer."""
        texts = [[valid(" ".join(e.context)), valid(e.response)] for e in exchanges]
        return [
            self._splitter(both, add_special_tokens=False, verbose=False).input_ids
            for both in texts
        ]

    @functools.cached_property
    def _splitter(self) -> Any:
        return Pretrained(ENCODERS[1]).tokenizer()

    @functools.cached_property
    def _encoder(self) -> SentenceEncoder:
        return SentenceEncoder(ENCODERS[1], precision="auto")

    @functools.cached_property
    def _language_model(self) -> AnswerLikelihood:
        return AnswerLikelihood(Pretrained(ENCODERS[0]))


def sentences_of(text: str) -> list[str]:
    """A line ends one too, and a very long one is cut up."""
    return [sentence.strip() for sentence in _SENTENCE.findall(text)] or [""]


def passages_of(text: str) -> list[str]:
    """As much as the encoder reads at once."""
    return _PASSAGE.findall(text) or [""]


def _turns(exchange: Exchange) -> list[str]:
    """A long turn keeps both ends, since the task may stand before or after its material."""
    return [
        f"{turn[:_TURN_START]} {turn[-_TURN_END:]}" if len(turn) > _TURN_START + _TURN_END else turn
        for turn in exchange.context[-_TURNS:]
    ]


def _rarity(pieces: set[int]) -> float:
    """About their information, by Zipf's law. Punctuation has none."""
    words = (math.log1p((piece + 1 - _FIRST_WORD) / 50) for piece in pieces if piece >= _FIRST_WORD)
    return sum(words) + 2 * sum(piece in _DIGITS for piece in pieces)
