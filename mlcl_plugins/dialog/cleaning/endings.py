"""Answers that break off."""

import re

import regex

from mlcl_plugins.dialog.cleaning.words import CODE, LIST_MARKER, phrases, says, words_of
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.text.languages import detect_language

_SENTENCE_END = regex.compile(
    r"(?<!\d)\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"'*]*(?:\s+|$)|[。！？]|\d{3}\.\s"
)
_ENDS_OPEN = regex.compile(r"(?:[\p{L}\p{M}\p{N}]|[,，、]|\w-|\s[(=+*/])$")
_PROMISES_MORE = regex.compile(r"(?:[,，、]|\w-|\s[(=+*/])$")
_OPENS = re.compile(r"\s[\"(\[“„«]$|[「（]$")
_OPEN_BOLD = re.compile(r"\s*(?:\d+\.|[-*]) \*\*[^*]*")  # a list item's heading
_CODE_OR_LINK = re.compile(
    r"^(?:\t|  )(?!\s*(?:[-*•]|\d+\.) )|[{}\\]|(?:://|[#@]|www\.)\S{0,500}$|[:;]-?\w$"
)
_FORMULA = re.compile(r"[=_]|\w\(| [-+*/] \w$")
_SHORT_ANSWER, _LONG_ANSWER = 20, 80  # words; a limit on tokens does not cut a short one


def is_truncated(pair: ChatPair) -> bool:
    """Whether the answer opens something that it does not close, or stops where no text can."""
    text = pair.response
    if text.count("```") % 2 and re.search("(?m)^ *```", text):
        return not pair.query.count("```") % 2  # or else it closes the query's block
    if not text or text[-1] in "!?。":
        return False
    if text[0] in "{[" and text[-1] not in "}])":
        return text.count("{") + text.count("[") > text.count("}") + text.count("]")
    *above, last = [line.rstrip() for line in text.split("\n") if line.strip()]
    if above and LIST_MARKER.match(above[-1]) and re.fullmatch(r"\d{1,2}\.?|[-*•]", last):
        return True  # the next item's marker
    if len(above) > 1 and all(line[0] == line[-1] == "|" for line in above[-2:]):
        return last[0] == "|" and last.count("|") < above[-1].count("|")
    if _OPENS.search(last[-2:]) or _OPEN_BOLD.fullmatch(last):
        return True
    if not ends_open(pair):
        return False
    return _breaks_off(pair) or (len(words_of(text)) >= _LONG_ANSWER and lacks_its_stop(pair))


def ends_open(pair: ChatPair) -> bool:
    last = pair.response.rpartition("\n")[2]
    return bool(_ENDS_OPEN.search(last[-2:])) and not _CODE_OR_LINK.search(last)


def _breaks_off(pair: ChatPair) -> bool:
    """Whether an open ending is a comma, or a word that promises another."""
    last = pair.response.rpartition("\n")[2]
    sentence = _SENTENCE_END.split(last)[-1]
    words = words_of(sentence)
    if len(words) < 4 and (sentence == last or not words):
        return False
    if _PROMISES_MORE.search(last[-2:]):
        # In a short answer it is a slip for a full stop, and on a short line it ends a letter.
        return len(words_of(pair.response)) >= 25 and len(words_of(last)) >= 8
    if last[-1].isupper() or pair.response in pair.query:  # "Plan A", or a span that it quotes
        return False
    if len(words[-1]) == 1 and words[-1].isascii() and _FORMULA.search(sentence):  # "x = a"
        return False
    language = detect_language(pair.response) or detect_language(pair.query) or "en"
    if any(phrases("dangling", language).fullmatch(" ".join(words[-size:])) for size in (1, 2, 3)):
        return True
    is_a_preposition = phrases("preposition", language).fullmatch(words[-1])
    return bool(is_a_preposition) and not says("question_word", sentence)


def lacks_its_stop(pair: ChatPair) -> bool:
    """Whether an open ending departs from the way in which the rest of the answer is written."""
    *above, last = filter(None, map(str.strip, CODE.sub("x", pair.response).split("\n")))
    if len(words_of(pair.response)) < _SHORT_ANSWER or last.endswith(","):
        return False
    if last[0] in "–—―" or "|" in last:  # an attribution, or a table's row
        return False
    is_item = bool(LIST_MARKER.match(last))
    peers = [line for line in above if bool(LIST_MARKER.match(line)) == is_item]
    peers = [line for line in peers if is_item or len(words_of(line)) > 8]
    are_stopped = not any(line[-1].isalpha() or line[-1] == "," for line in peers[-3:])
    if len(_SENTENCE_END.split(LIST_MARKER.sub("", last))) > 1:
        return are_stopped
    if not peers or not are_stopped:
        return False
    words = last.rpartition(":")[2].split()
    is_a_name = len(words_of(last)) < 3 or all(not word[0].islower() for word in words)
    is_a_label = len(words) < 6 and (":" in last or above[-1].endswith(","))  # or a signature
    return is_item or not (is_a_label or (is_a_name and last.isascii()) or len(last) < 12)
