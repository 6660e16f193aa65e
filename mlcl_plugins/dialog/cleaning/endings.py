"""Answers that break off."""

import re

import regex

from mlcl_plugins.dialog.cleaning.words import CODE, LIST_MARKER, phrases, says, words_of
from mlcl_plugins.dialog.data.turns import ChatPair

_SENTENCE_END = regex.compile(
    r"(?<!\d)\p{Sentence_Terminal}+[\p{Pe}\p{Pf}\"'*]*(?:\s+|$)|[。！？]|\d{3}\.\s"
)
_ENDS_OPEN = regex.compile(r"(?:[\p{L}\p{M}\p{N}]|[,，、]|\w-|\s[(=+*/])$")
_PROMISES_MORE = regex.compile(r"(?:[,，、]|\w-|\s[(=+*/])$")
_OPENS = re.compile(r"\s[\"(\[“„«]$|[「（]$")
_CODE_OR_LINK = re.compile(
    r"^(?:\t|  )(?!\s*(?:[-*•]|\d+\.) )|[{}\\]|(?:://|[#@]|www\.)\S*$|[:;]-?\w$"
)
_LONG_ANSWER = 80  # words


def is_truncated(pair: ChatPair) -> bool:
    """Whether the answer opens something that it does not close, or stops where no text can."""
    text = pair.response
    if text.count("```") % 2:
        return "```" not in pair.query or not pair.query.count("```") % 2
    if not text or text[-1] in "!?。":
        return False
    if text[0] in "{[" and text[-1] not in "}]":
        return text.count("{") + text.count("[") > text.count("}") + text.count("]")
    *above, last = [line.rstrip() for line in text.split("\n") if line.strip()]
    if above and LIST_MARKER.match(above[-1]) and re.fullmatch(r"\d{1,2}\.?|[-*•]", last):
        return True  # the next item's marker
    if len(above) > 1 and all(line[0] == line[-1] == "|" for line in above[-2:]):
        return last[0] == "|" and last.count("|") < above[-1].count("|")
    if (last.count("**") == 1 and LIST_MARKER.match(last)) or _OPENS.search(last[-2:]):
        return True
    if not ends_open(pair):
        return False
    return breaks_off(pair) or (len(words_of(text)) >= _LONG_ANSWER and lacks_its_stop(pair))


def ends_open(pair: ChatPair) -> bool:
    last = pair.response.rpartition("\n")[2]
    return bool(_ENDS_OPEN.search(last[-2:])) and not _CODE_OR_LINK.search(last)


def breaks_off(pair: ChatPair) -> bool:
    """Whether an open ending is a comma, or a word that promises another."""
    last = pair.response.rpartition("\n")[2]
    sentence = _SENTENCE_END.split(last)[-1]
    words = words_of(sentence)
    if len(words) < 4 and (sentence == last or not words):
        return False
    if _PROMISES_MORE.search(last[-2:]):
        return len(words_of(pair.response)) >= 25  # in a short one, it is a slip for a full stop
    if last[-1].isupper() or pair.response in pair.query:  # "Plan A", or a span that it quotes
        return False
    if any(phrases("dangling").fullmatch(" ".join(words[-size:])) for size in (1, 2, 3)):
        return True
    return bool(phrases("preposition").fullmatch(words[-1])) and not says("question_word", sentence)


def lacks_its_stop(pair: ChatPair) -> bool:
    """Whether an open ending departs from the way in which the rest of the answer is written."""
    *above, last = [
        line.strip() for line in CODE.sub("", pair.response).split("\n") if line.strip()
    ]
    if last[0] in "–—―" or "|" in last:  # an attribution, or a table's row
        return False
    is_item = bool(LIST_MARKER.match(last))
    peers = [line for line in above if bool(LIST_MARKER.match(line)) == is_item]
    peers = [line for line in peers if is_item or len(words_of(line)) > 8]
    are_stopped = not any(_ENDS_OPEN.search(line[-2:]) for line in peers[-3:])
    if len(_SENTENCE_END.split(LIST_MARKER.sub("", last))) > 1:
        return are_stopped
    if not peers or not are_stopped:
        return False
    words = last.rpartition(":")[2].split()
    is_a_name = len(words_of(last)) < 3 or all(not word[0].islower() for word in words)
    is_a_label = len(words) < 6 and (":" in last or above[-1].endswith(","))  # or a signature
    return is_item or not (is_a_label or (is_a_name and last.isascii()) or len(last) < 12)
