"""Echoes and loops: repetition that nothing asked for, and that brings nothing new."""

import itertools
import re
from collections import Counter

from mlcl_plugins.dialog.cleaning.words import (
    CODE,
    LIST_MARKER,
    Words,
    has_a,
    has_limits,
    is_just,
    is_question,
    phrases,
    plain,
    requests_of,
    says,
    words_of,
)
from mlcl_plugins.dialog.data.repetition import borrowed_share, has_stuck_keys
from mlcl_plugins.dialog.data.turns import ASSISTANT, SYSTEM, TOOL, USER, ChatPair
from mlcl_plugins.text.languages import detect_language

_LONGEST_GREETING = 3  # words; only English ones are listed, so elsewhere any so short may be one
_PERIODS_TRIED = 8
_ORDER = 7  # words; its verb is among the first, as in "I would like you to correct"
_LONGEST_REFRAIN, _LONGEST_RUN = 4, 16  # times in a row
_SETS_OFF_MATERIAL = re.compile(r":\s|[：\n]")
_FORMATTING = re.compile(r"[A-Z]{2,}|[^\w\s.,:!?'\"’“”…。、，：！？-]|_")
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|</\w+>")
_SENTENCE = re.compile(r"[^\n.!?。！？]+")


def is_echo(pair: ChatPair) -> bool:
    """Whether the answer gives the request itself back, with no work done on it.

    An answer that changes a word or the order, or adds formatting, has done some. One that leaves
    out the instruction and returns the material may be what was asked for.
    """
    said, asked = words_of(pair.response), words_of(pair.query)
    adds_a_word = not all(map(phrases("framing").fullmatch, set(said).difference(asked)))
    if pair.context[-1].role != USER or adds_a_word:
        return False
    is_whole = said == asked
    if not is_whole:
        said, asked = _unframed(said), _unframed(asked)
    if not said or f" {' '.join(said)} " not in f" {' '.join(asked)} ":
        return False
    if _is_told_to_copy(pair) or is_just("courtesy", pair.response):
        return False
    if set(_FORMATTING.findall(pair.response)) - set(_FORMATTING.findall(pair.query)):
        return False
    if said != asked:
        is_a_result = all(word.isdigit() or (len(word) == 1 and word.isascii()) for word in said)
        part, whole = plain(pair.response), plain(pair.query)
        is_much = len(said) >= 0.35 * len(asked) or (part in whole and 2 * len(part) > len(whole))
        return is_much and not is_a_result and not _picks_a_part(pair)
    if is_question(pair.response) or (is_whole and is_question(pair.query)):
        return True
    if is_question(pair.query):  # "You want tea?" is answered by "I want tea."
        return len(said) > _LONGEST_GREETING
    if len(words_of(pair.response)) > _LONGEST_GREETING and len(pair.response) > 10:
        return True
    return detect_language(" ".join(turn.content for turn in pair.context)) == "en"


def _unframed(words: Words) -> Words:
    return tuple(itertools.filterfalse(phrases("framing").fullmatch, words))


def _is_told_to_copy(pair: ChatPair) -> bool:
    """An order that still holds is the system's, or opens a sentence of an earlier turn."""
    orders = [pair.query]
    for turn in pair.context[:-1]:
        if turn.role == USER:
            orders += [" ".join(s.split()[:_ORDER]) for s in _SENTENCE.findall(turn.content)]
        elif turn.role != ASSISTANT:
            orders.append(turn.content)
    return any(says("copying", order) for order in orders) and not says("copying", pair.response)


def _picks_a_part(pair: ChatPair) -> bool:
    """Whether a run of the query's words is its material, or an answer to its question."""
    instruction, *material = _SETS_OFF_MATERIAL.split(pair.query, maxsplit=1)
    is_of_the_material = material and plain(pair.response) in plain(material[0])
    if is_of_the_material and borrowed_share(words_of(pair.response), words_of(instruction)) < 0.8:
        return True
    if is_question(pair.response) or says("quoting", pair.response):
        return False
    # A part in quotes, or in other case or spelling, is neither end of the query as it stands.
    query, part = pair.query.rstrip(" .!"), pair.response.rstrip(" .!")
    is_an_end = query.endswith(part[1:]) or query.startswith(part)
    is_an_option = says("alternative", pair.query) and not says("alternative", pair.response)
    return is_question(pair.query) or is_an_option or not is_an_end


def is_loop(pair: ChatPair) -> bool:
    if not _repeats_itself(pair):
        return _says_a_turn_again(pair)
    # The query may give the words, and ask for them several times.
    said = [word for word in words_of(pair.response) if not word.isdigit()]
    is_brief = len(said) <= (_LONGEST_REFRAIN + 1) * len(set(said)) and len(set(said)) < 6
    is_material = 2 * len(set(said)) < len(words_of(pair.query))
    is_given = borrowed_share(words_of(pair.query), said) >= 0.8
    return not (is_given and (says("again", pair.query) or (is_brief and is_material)))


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
    if has_stuck_keys(words):
        return True
    items = sum(map(pair.query.count, "\n,、")) + 1  # each may get the same label
    if pair.response.isupper():  # tags, one for each word
        items = len(words_of(pair.query))
    lines = pair.response.split("\n")
    # A writer who is stuck does not get out again, to end with something new.
    *above, last = text.split("\n")
    gets_out = last.endswith((".", "!", "?")) and not any(last in line for line in above)
    is_code = pair.response.endswith((";", ")"))
    has_refrains = len(lines) > 1 and (gets_out or is_code or says("verse", pair.query))
    is_a_column = len(lines) == len(words_of(pair.response))  # of single values
    fewest = 4 if LIST_MARKER.match(lines[-1]) else 10  # words
    for period, start, end in _cycles(words):
        repeated, times = end - start, (end - start) / period + 1
        is_at_the_end = end >= len(words) - 1
        is_stuck = times >= (3 if is_at_the_end else 5) and repeated + period >= fewest
        is_labels = (period <= 2 or pair.response.isupper()) and times <= items
        is_a_run = is_a_column or (period == 1 and is_just("laugh", words[start]))
        is_a_refrain = has_refrains and times <= _LONGEST_REFRAIN
        if is_labels or is_a_refrain or (is_a_run and times <= _LONGEST_RUN):
            continue
        has_words = any(len(word) > 1 or not word.isascii() for word in words[start:end])
        is_text = has_words and not "".join(words[start:end]).isdigit()
        if is_text and (is_stuck or repeated >= max(len(words) / 2, 4)):
            return True
    if has_refrains or len(set(words)) > 0.55 * len(words):  # too varied for half to be said twice
        return False
    sentences = Counter(map(words_of, _SENTENCE.findall(text)))
    said_again = sum(len(said) * (n - 1) for said, n in sentences.items() if len(said) > 2)
    return said_again >= len(words) / 2


def _as_one_word(found: re.Match[str]) -> str:
    """A number, which equal stretches share. A row of a table gets a letter, to count as text."""
    return f" {'r' * found[0].startswith('|')}{abs(hash(found[0].strip()))} "


def _cycles(words: Words) -> list[tuple[int, int, int]]:
    """(period, start, end) of the runs in which each word is the one `period` places earlier."""
    latest: dict[tuple[str, str], int] = {}
    distances = []  # of each bigram from its last occurrence
    for place, bigram in enumerate(itertools.pairwise(words)):
        if bigram in latest:
            distances.append(place - latest[bigram])
        latest[bigram] = place
    counts = Counter(distances)
    periods = [period for period, count in counts.items() if count >= max(2, period / 4)]
    cycles = []
    for period in sorted(periods, key=counts.__getitem__)[-_PERIODS_TRIED:]:
        runs = re.finditer(b"\1{3,}", bytes(map(str.__eq__, words, words[period:])))
        cycles += [(period, run.start() + period, run.end() + period) for run in runs]
    return cycles


def _says_a_turn_again(pair: ChatPair) -> bool:
    """Unless it was asked for again, or a tool or a system prompt may have led to it."""
    said = words_of(pair.response)
    places = [n for n, turn in enumerate(pair.context[:-1]) if words_of(turn.content) == said]
    if not places or has_a(TOOL, pair) or has_limits(pair) or is_just("courtesy", pair.response):
        return False
    is_the_users = pair.context[places[-1]].role == USER
    asks_twice = is_question(pair.response) and not is_the_users
    if len(said) < (2 if asks_twice else 3) or (is_the_users and _is_told_to_copy(pair)):
        return False
    if len(said) < 5 and (has_a(SYSTEM, pair) or says("about_labels", requests_of(pair))):
        return False
    return not _is_asked_again(pair, pair.context[places[-1] - 1].content if places[-1] else "")


def _is_asked_again(pair: ChatPair, earlier_query: str) -> bool:
    then, now = _subject(earlier_query), _subject(pair.query)
    shared = len(then & now)
    if words_of(earlier_query) == words_of(pair.query) or (then and then == now):
        return True
    if not is_question(pair.query):
        is_told_to = says("again", pair.query) and len(words_of(pair.query)) < 8
        return is_told_to or shared >= max(2, 0.6 * len(now))
    # People ask for a figure twice, and seldom in the same words.
    has_a_cue = says("again", pair.query) or any(map(str.isdigit, pair.response))
    is_related = len(now) < 3 or bool(now & (then | _subject(pair.response)))
    return (has_a_cue and is_related) or shared >= max(min(2, len(then)), len(now) / 2, 1)


def _subject(query: str) -> set[str]:
    """The beginnings of its longer words, which needs no stemmer."""
    words = itertools.filterfalse(phrases("question_word").fullmatch, words_of(query))
    return {word[:4] for word in words if len(word) > 3 or not word.isascii()}
