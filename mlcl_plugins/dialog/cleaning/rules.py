"""Faults that show in the words of an answer. The word lists are English; the rest is not."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence

import regex

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.data.repetition import is_echo, is_loop
from mlcl_plugins.dialog.data.turns import ASSISTANT, USER, ChatPair
from mlcl_plugins.text.segmenters import UNSPACED_LETTER

Words = tuple[str, ...]

_MOST_CHARACTERS = 20_000  # of a turn: its start and its end
_SPACED_LETTER = rf"(?!{UNSPACED_LETTER})[\p{{L}}\p{{M}}\p{{N}}]"
_WORD = regex.compile(rf"{UNSPACED_LETTER}|(?:{_SPACED_LETTER})+|\p{{Extended_Pictographic}}")
_ASCII_WORD = re.compile("[a-z0-9]+")
_FILLER = re.compile(
    "i|me|my|you|your|we|our|im|youre|ive|youve|am|is|are|was|were|do|does|did|an?|the|that|"
    "and|so|oh|ah|well|hmm|um|huh|said|say|saying|asked|ask|asking|mean|about"
)
_GREETING = re.compile(
    r"(hi|hello|hey|howdy|good ?(morning|afternoon|evening|night|bye)|bye( bye)?|see you|"
    r"thanks|thank you|take care|merry christmas|happy new year|你 好|再 见)( there| later)?"
)
_NON_ANSWER = re.compile(
    r"((oh|well|hmm+|um+|sorry|im sorry|i am sorry|im afraid|but|honestly) )*("
    r"(i )?(really )?((dont|do not) know|(dont|do not|didnt|did not) understand)|idk|"
    r"(i )?dunno|(im |i am )?not (really )?sure|(i have )?no (idea|clue|comment)|"
    r"i (cant|cannot) (help( you)?( with)?|answer)|我 (也 )?不 (知 道|清 楚)"
    r")( (about )?(that|this|it)| what (you mean|youre talking about|you are talking about|to say)|"
    r" (your|the) question| either| sorry)*"
)


@functools.lru_cache(64)  # a turn recurs in the pairs after it
def words_of(text: str) -> Words:
    """Without case and punctuation. In a script without blanks, each letter is a word."""
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]} {text[-_MOST_CHARACTERS // 2 :]}"
    text = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    return tuple((_ASCII_WORD if text.isascii() else _WORD).findall(text))


def faults(pairs: Sequence[ChatPair]) -> Iterator[Reason]:
    """For each answer of one record, in order."""
    given: set[Words] = set()
    for pair in pairs:
        response = words_of(pair.response)
        is_given_again = len(response) >= 4 and response in given
        yield _fault(pair, response) or (Reason.LOOP if is_given_again else Reason.NONE)
        given.add(response)


def _fault(pair: ChatPair, response: Words) -> Reason:
    *earlier, query = pair.context
    if not response:
        is_a_sign = pair.response.strip(" .…-_?!\n\t\u200b") != ""  # such as ":)"
        return Reason.NONE if is_a_sign else Reason.EMPTY
    if query.role == USER and _only_echoes(words_of(query.content), response):
        return Reason.ECHO
    spoken = [turn for turn in pair.context if turn.role == ASSISTANT]
    spoken += [turn for turn in earlier if turn.role == USER]
    if is_loop(response) or any(_says_again(words_of(t.content), response) for t in spoken):
        return Reason.LOOP
    if len(response) < 16 and _NON_ANSWER.fullmatch(" ".join(response)):
        return Reason.UNIVERSAL
    return Reason.NONE


def _only_echoes(query: Words, response: Words) -> bool:
    """Stricter than `is_echo`, which "The capital of France is Paris" and "green tea" can be."""
    if _GREETING.fullmatch(" ".join(response)):
        return False
    if response == query:
        return True
    if not all(map(_FILLER.fullmatch, set(response).difference(query))):
        return False
    picks_a_part = len(response) < 6 and ("or" in query or len(response) < 0.4 * len(query))
    return not picks_a_part and is_echo(query, response)


def _says_again(turn: Words, response: Words) -> bool:
    is_as_long = len(response) >= max(3, 0.8 * len(turn))
    return is_as_long and set(response) <= set(turn) and is_echo(turn, response)
