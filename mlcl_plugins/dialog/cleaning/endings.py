"""Answers that break off."""

import json
import re

import regex

from mlcl_plugins.dialog.cleaning.words import CODE, LIST_MARKER, phrases, says, words_of
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.text.languages import detect_language

_SENTENCE_END = regex.compile(
    r"(?<!\d)\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"'*]*(?:\s+|$)|[。！？]|\d{3}\.\s"
)
_ENDS_OPEN = regex.compile(r"(?:[\p{L}\p{M}\p{N}]|[,，、:：]|\w-)$")
_PROMISES_MORE = regex.compile(r"(?:[,，、]|\w-)$")
_OPENS = re.compile(r"\s[\"(\[“„«]$|[「（]$")
_OPERATOR = re.compile(r"(?:\w [=×÷§]|[\d)] [-+*/=×÷])$")
_BLOCKS = (("{", "}"), ("<html", "</html>"), ("\\begin{", "\\end{"))
_UNCLOSED = re.compile(r"(?:(?<!\S)[(\[“](?=\w)|[（「])[^()\[\]“”\"（）「」]*$")
_NUMBERED = re.compile(r"^\W{0,4}((?:\w+ )?)(\d{1,2})(?:[-.:)]|$)", re.MULTILINE)
_OPEN_BOLD = re.compile(r"\s*(?:\d+\.|[-*]) \*\*[^*]*")  # a list item's heading
_CODE_OR_LINK = re.compile(
    r"^(?:\t|  )(?!\s*(?:[-*•]|\d+\.) )|[{}\\]|(?:://|[#@]|www\.)\S{0,500}$|[:;]-?\w$"
)
_FORMULA = re.compile(r"[=_]|\w\(| [-+*/] \w$")
_SHORT_ANSWER, _LONG_ANSWER = 12, 80  # words; a limit on tokens does not cut a short one


def is_truncated(pair: ChatPair) -> bool:
    """Whether the answer opens something that it does not close, or stops where no text can."""
    text = pair.response
    if not text or (text[-1] in ".!?。" and "\n" not in text and text[0] not in "{[`"):
        return False  # as most are
    is_cut = _leaves_structure_open(pair) or (ends_open(pair) and _stops_mid_sentence(pair))
    # A short answer may end with any word or sign, if those are what the request is about.
    return is_cut and not (len(words_of(text)) < _SHORT_ANSWER and says("about_signs", pair.query))


def _leaves_structure_open(pair: ChatPair) -> bool:
    text = pair.response
    if text.count("```") % 2 and re.search("(?m)^ *```", text):
        return not pair.query.count("```") % 2  # or else it closes the query's block
    if text[0] in "{[" and _is_unfinished_json(text):
        return True
    *above, last = [line.rstrip() for line in text.split("\n") if line.strip()]
    if above and _is_a_bare_marker(last, above):
        return True
    if len(above) > 1 and above[-1].count("|") == above[-2].count("|") > last.count("|") > 0:
        return last[0] == "|" or last[-1] != "|"  # a table's row
    if _OPENS.search(last[-2:]) or _OPEN_BOLD.fullmatch(last):
        return True
    if len(words_of(text)) < _SHORT_ANSWER:
        return False
    if last[-1].isalnum() or last[-1] == ",":
        is_in_a_block = any(text.count(start) > text.count(end) for start, end in _BLOCKS)
        return is_in_a_block or bool(_UNCLOSED.search(last[-200:]))
    return bool(_OPERATOR.search(last[-3:]))


def _is_unfinished_json(text: str) -> bool:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        unread = text[error.pos :]
        return error.msg.startswith("Unterminated") or unread in "true false null"
    except (RecursionError, ValueError):  # too deep, or too long a number
        pass
    return False


def _is_a_bare_marker(last: str, above: list[str]) -> bool:
    """Whether the last line only announces the next item of a list, as "3." or "Step 3:" does."""
    if last in ("-", "*", "•"):
        return bool(LIST_MARKER.match(above[-1]))
    if not (marker := _NUMBERED.fullmatch(last)):
        return False
    earlier = (item for item in map(_NUMBERED.match, above) if item and item[0] != item.string)
    return any(item[1] == marker[1] and int(item[2]) == int(marker[2]) - 1 for item in earlier)


def _stops_mid_sentence(pair: ChatPair) -> bool:
    is_long = len(words_of(pair.response)) >= _LONG_ANSWER and pair.response[-1] not in ":："
    return _breaks_off(pair) or (is_long and lacks_its_stop(pair))


def ends_open(pair: ChatPair) -> bool:
    last = pair.response.rpartition("\n")[2]
    return bool(_ENDS_OPEN.search(last[-2:])) and not _CODE_OR_LINK.search(last)


def _breaks_off(pair: ChatPair) -> bool:
    """Whether an open ending is a comma, or a word that promises another."""
    last = pair.response.rpartition("\n")[2]
    sentence = _SENTENCE_END.split(last)[-1]
    words = words_of(sentence)
    is_short = len(words_of(pair.response)) < 2 * _SHORT_ANSWER
    if not words or last[-1] in ":：" or (len(words) < 4 and sentence == last and is_short):
        return False
    if _PROMISES_MORE.search(last[-2:]):
        # In a short answer it is a slip for a full stop, and on a short line it ends a letter.
        return not is_short and (len(words_of(last)) >= 8 or last[-1] == "、")
    if last[-1].isupper() or pair.response in pair.query:  # "Plan A", or a span that it quotes
        return False
    if len(words[-1]) == 1 and words[-1].isascii() and _FORMULA.search(sentence):  # "x = a"
        return False
    if not _dangles(sentence, None):  # in any language, which is quicker to see than which it is
        return False
    return _dangles(sentence, detect_language(pair.response) or detect_language(pair.query) or "en")


def _dangles(sentence: str, language: str | None) -> bool:
    words = words_of(sentence)
    if any(phrases("dangling", language).fullmatch(" ".join(words[-size:])) for size in (1, 2, 3)):
        return True
    is_a_preposition = phrases("preposition", language).fullmatch(words[-1])
    return bool(is_a_preposition) and not says("question_word", sentence)


def lacks_its_stop(pair: ChatPair) -> bool:
    """Whether an open ending departs from the way in which the rest of the answer is written."""
    *above, last = filter(None, map(str.strip, CODE.sub("x", pair.response).split("\n")))
    if len(words_of(pair.response)) < _SHORT_ANSWER or last.endswith(","):
        return False
    if last[-1] in ":：":  # unless it is a form, whose other fields are blank too
        return not above or above[-1][-1] not in ":："
    if last[0] in "–—―" or "|" in last:  # an attribution, or a table's row
        return False
    is_item = bool(LIST_MARKER.match(last))
    peers = [line for line in above if bool(LIST_MARKER.match(line)) == is_item]
    peers = [line for line in peers if is_item or len(words_of(line)) > 8]
    if _has_sentences(last):
        alike = [line for line in peers if is_item or _has_sentences(line)]
        return all(map(_is_stopped, alike[-3:]))
    if not peers or not all(map(_is_stopped, peers[-3:])):
        return False
    words = last.rpartition(":")[2].split()
    is_a_name = len(words_of(last)) < 3 or all(not word[0].islower() for word in words)
    is_a_label = len(words) < 6 and (":" in last or above[-1].endswith(","))  # or a signature
    return is_item or not (is_a_label or (is_a_name and last.isascii()) or len(last) < 12)


def _has_sentences(line: str) -> bool:
    return len(_SENTENCE_END.split(LIST_MARKER.sub("", line).rstrip(".!?。！？"))) > 1


def _is_stopped(line: str) -> bool:
    return not line[-1].isalpha() and line[-1] != ","
