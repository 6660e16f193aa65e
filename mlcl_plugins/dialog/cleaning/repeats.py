"""Echoes and loops: repetition that nothing asked for, and that brings nothing new."""

import itertools
import re
from collections import Counter

from mlcl_plugins.dialog.cleaning.words import (
    CODE,
    LIST_MARKER,
    Words,
    is_just,
    is_question,
    phrases,
    says,
    words_of,
)
from mlcl_plugins.dialog.data.repetition import borrowed_share
from mlcl_plugins.dialog.data.turns import ASSISTANT, SYSTEM, USER, ChatPair

_LONGEST_GREETING = 3  # words, which may be returned as they came
_SETS_OFF_MATERIAL = re.compile(r"[:：]\s|[：\n\"“„«「`]")
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}")
_STUCK_KEYS = re.compile(r"([^\W\d]{1,8}?)\1{29}")
_SENTENCE = re.compile(r"[^\n.!?。！？]+")


def is_echo(pair: ChatPair) -> bool:
    """Whether the answer gives the request itself back, with no work done on it.

    An answer that changes a word or the order has done some. One that leaves out the instruction
    and returns the material may be what was asked for.
    """
    said, asked = words_of(pair.response), words_of(pair.query)
    if pair.context[-1].role != USER or borrowed_share(asked, said) < 0.4:
        return False
    is_whole = said == asked
    if not is_whole:
        said, asked = _unframed(said), _unframed(asked)
    if not said or f" {' '.join(said)} " not in f" {' '.join(asked)} ":
        return False
    if _is_told_to_copy(pair) or is_just("courtesy", pair.response):
        return False
    if said != asked:
        return len(said) >= 0.35 * len(asked) and not _picks_a_part(pair)
    if is_question(pair.response) or (is_whole and is_question(pair.query)):
        return True
    if is_question(pair.query):  # "You want tea?" is answered by "I want tea."
        return len(said) > _LONGEST_GREETING
    return len(words_of(pair.response)) > _LONGEST_GREETING and len(pair.response) > 10


def _unframed(words: Words) -> Words:
    return tuple(itertools.filterfalse(phrases("framing").fullmatch, words))


def _is_told_to_copy(pair: ChatPair) -> bool:
    told = any(says("copying", turn.content) for turn in pair.context if turn.role != ASSISTANT)
    return told and not says("copying", pair.response)


def _picks_a_part(pair: ChatPair) -> bool:
    """Whether a run of the query's words is its material, or an answer to its question."""
    instruction, *material = _SETS_OFF_MATERIAL.split(pair.query, maxsplit=1)
    if material and borrowed_share(words_of(pair.response), words_of(instruction)) < 0.8:
        return True
    if is_question(pair.response) or says("quoting", pair.response):
        return False
    is_the_end = pair.query.rstrip(" .!").endswith(pair.response.rstrip(" .!")[1:])
    return is_question(pair.query) or says("alternative", pair.query) or not is_the_end


def is_loop(pair: ChatPair) -> bool:
    return _says_a_turn_again(pair) or (_repeats_itself(pair) and not says("again", pair.query))


def _repeats_itself(pair: ChatPair) -> bool:
    """Structure repeats a frame around something new. A loop repeats all of a stretch.

    A writer who is stuck closes no bracket and no block of code, so what is closed is left out.
    """
    words = words_of(pair.response)
    if len(words) - len(set(words)) < 3 and max(map(len, words), default=0) < 30:
        return False
    text = LIST_MARKER.sub("", _BRACKETED.sub(_as_one_word, CODE.sub(_as_one_word, pair.response)))
    text = re.sub(r"(?m)^\|.*\|\s*$", _as_one_word, text)  # a table's row
    words = words_of(text)
    if any(len(word) >= 30 and _STUCK_KEYS.search(word) for word in words):
        return True
    if len(words) - len(set(itertools.pairwise(words))) < 3:
        return False
    items = len(re.findall(r"[\n,、]", pair.query)) + 1  # each may get the same label
    for period, start, end in _cycles(words):
        repeated, times = end - start, (end - start) / period + 1
        is_at_the_end = end >= len(words) - 1
        is_stuck = times >= (3 if is_at_the_end else 5) and repeated + period >= 10
        is_labels = period <= 2 and times <= items
        has_words = any(len(word) > 1 or not word.isascii() for word in words[start:end])
        is_text = has_words and not is_labels and not "".join(words[start:end]).isdigit()
        if is_text and (is_stuck or repeated >= max(len(words) / 2, 4)):
            return True
    sentences = Counter(map(words_of, _SENTENCE.findall(text)))
    said_again = sum(len(said) * (n - 1) for said, n in sentences.items() if len(said) > 2)
    return said_again >= len(words) / 2


def _as_one_word(found: re.Match[str]) -> str:
    """A number, which equal stretches share. A row of a table gets a letter, to count as text."""
    return f" {'r' * found[0].startswith('|')}{abs(hash(found[0].strip()))} "


def _cycles(words: Words) -> list[tuple[int, int, int]]:
    """(period, start, end) of the runs in which each word is the one `period` places earlier."""
    latest: dict[tuple[str, str], int] = {}
    distances: Counter[int] = Counter()
    for place, bigram in enumerate(itertools.pairwise(words)):
        if bigram in latest:
            distances[place - latest[bigram]] += 1
        latest[bigram] = place
    cycles = []
    for period, count in distances.most_common(3):
        if count >= 3:
            matches = bytes(map(str.__eq__, words, words[period:]))
            runs = re.finditer(b"\1{4,}", matches)
            cycles += [(period, run.start() + period, run.end() + period) for run in runs]
    return cycles


def _says_a_turn_again(pair: ChatPair) -> bool:
    """Unless it was asked for again, or a tool or a script may have led to the same answer."""
    said, roles = words_of(pair.response), {turn.role for turn in pair.context}
    places = [n for n, turn in enumerate(pair.context[:-1]) if words_of(turn.content) == said]
    if not places or len(said) < 3 or roles - {USER, ASSISTANT, SYSTEM}:
        return False
    if says("again", pair.query) or _is_told_to_copy(pair):
        return False
    if any(turn.role == SYSTEM and words_of(turn.content) for turn in pair.context):
        return False
    asked_then = words_of(pair.context[places[-1] - 1].content) if places[-1] else ()
    asked_now = [word for word in words_of(pair.query) if len(word) > 3 or not word.isascii()]
    is_asked_again = borrowed_share(asked_then, asked_now) >= (
        0.3 if is_question(pair.query) else 0.6
    )
    states_a_figure = is_question(pair.query) and any(map(str.isdigit, pair.response))
    return not (is_asked_again or states_a_figure)
