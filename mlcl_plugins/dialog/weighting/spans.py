"""Weights cross from one tokeniser to another through the characters of the text."""

import difflib
import functools
import unicodedata
from collections.abc import Sequence

import numpy as np

from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.text.characters import tidy
from mlcl_plugins.text.tokenizer import Tokenizer


def ends_in_response(text: str, tokenizer: Tokenizer, count: int) -> np.ndarray:
    """`word_ends` for a prepared response, whose binarised form has `count` words."""
    words = tokenizer.encode(" ".join(text.split())).split()
    if len(words) != count:
        raise InputError(
            f"the response {excerpt(text)} has {len(words)} words, and {count} were binarised. "
            "Run `mlcl dialog prepare` and fairseq-preprocess again."
        )
    return word_ends(text, words)


def word_ends(text: str, words: Sequence[str]) -> np.ndarray:
    """Where in the text each word ends. It starts where the one before ends, blanks and all.

    The words may differ from the text as a tokeniser's do: in case, in their Unicode form, and
    by a few characters that were replaced or dropped.
    """
    folded = [_folded(character) for character in text]
    origins = np.repeat(np.arange(len(text)), [len(part) for part in folded])
    pieces = ["".join(map(_folded, word.removesuffix("@@"))) for word in words]
    ends = _aligned(np.cumsum([len(piece) for piece in pieces]), "".join(pieces), "".join(folded))
    found = np.concatenate([[0], origins + 1])[ends]
    found[-1:] = len(text)
    return found


def carried(weights: np.ndarray, ends: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each of the (tokens, 2) `spans`, the mean over its characters of their words' weights."""
    by_character = np.repeat(weights.astype(np.float64), np.diff(ends, prepend=0))
    sums = np.concatenate([[0], by_character.cumsum()])
    starts = np.minimum(spans[:, 0], len(by_character) - 1)
    stops = np.maximum(spans[:, 1], starts + 1)  # some tokenisers give a blank an empty span
    return (sums[stops] - sums[starts]) / (stops - starts)


def token_weights(
    by_word: np.ndarray, text: str, tokenizer: Tokenizer, spans: np.ndarray
) -> np.ndarray:
    """From the weights of a prepared response's words and its end, those of a model's tokens.

    A token that is no part of the text, and has the span -1, is weighed as the end is.
    """
    weights, in_text = np.full(len(spans), by_word[-1], np.float32), spans[:, 0] >= 0
    if in_text.any():
        ends = ends_in_response(text, tokenizer, len(by_word) - 1)
        weights[in_text] = carried(by_word[:-1], ends, spans[in_text].clip(max=len(text)))
    return weights


@functools.lru_cache(2**14)
def _folded(character: str) -> str:
    """Tidied as the tokeniser does, since aligning texts that differ takes quadratic time."""
    return "".join(unicodedata.normalize("NFKD", tidy(character)).casefold().split())


def _aligned(places: np.ndarray, source: str, target: str) -> np.ndarray:
    """The places in `target` of these places in `source`."""
    if source == target:
        return places.astype(np.int64)
    mapping = np.zeros(len(source) + 1, dtype=np.int64)
    edits = difflib.SequenceMatcher(None, source, target, autojunk=False).get_opcodes()
    for _, start, end, new_start, new_end in edits:
        mapping[start + 1 : end + 1] = np.linspace(new_start, new_end, end - start + 1)[1:].round()
    return mapping[places.astype(np.int64)]
