"""The faults that show in an answer's text, without a model."""

import re
from collections.abc import Callable

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.endings import is_truncated
from mlcl_plugins.dialog.cleaning.languages import is_in_another_language
from mlcl_plugins.dialog.cleaning.repeats import is_echo, is_loop
from mlcl_plugins.dialog.cleaning.words import (
    CODE,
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
from mlcl_plugins.dialog.data.repetition import borrowed_share
from mlcl_plugins.dialog.data.turns import SYSTEM, TOOL, ChatPair

_CONTROL_TOKEN = re.compile(
    r"<[|｜][\w▁]+[|｜]>|\[/?INST\]|<</?SYS>>|</?(?:s|eos|bos|pad|unk|(?:start|end)_of_turn)>"
)
_STRUCK_OUT = re.compile("(?<!^)<s>[^<]*</s>")  # HTML
_SPEAKER = re.compile(r"(?:^|(?<=[.!?] ))[#* ]*([^\Wa-z][\w ]{0,15}?)\**[:：]", re.MULTILINE)
_ERROR_LABEL = re.compile(r"\W{0,3}([\w.]+(?: \w+)?)\W?[:：\]](?! ?[-±]?[\d.,]+ ?%?$)")
_NO_VALUE = re.compile(r"null|undefined|nan|NaN|TBD")
_UNFILLED = re.compile(r"TODO(?::.*)?|\{\{.*\}\}|\$?\{\w+\}|%s|Lorem ipsum.*")
_PLAIN_WORDS = re.compile(r"(?:[^\W\d_]|[ ,.!'’。、，])+")
_CALL = re.compile(r"\w\((?!s\))")
_QUOTED = re.compile(r'["“„«「].*?["”“»」]')
_IN_BRACKETS = re.compile(r"[<\[(][^<>\[\]()]{1,40}[>\])]")
_MARKUP = re.compile(r"<title>.*?</title>|<[^<>]*>", re.DOTALL)
_LONGEST_NOTICE, _OPENING = 500, 200  # characters


def is_empty(pair: ChatPair) -> bool:
    """One sign, such as a minus, is an answer. So are dots, if the request is about signs."""
    text = pair.response.strip(" \n\t\u200b")
    if text.strip(" .…-_?!\n") or text in ("-", "_", "!"):
        return False
    return not (text and says("about_signs", pair.query))


def has_template(pair: ChatPair) -> bool:
    """Whether the chat format shows through, though the conversation is not about one."""
    text = pair.response
    if not any(map(text.__contains__, "<[:：")):
        return False
    text, requests = CODE.sub("", text), requests_of(pair)
    if token := _CONTROL_TOKEN.search(_STRUCK_OUT.sub("", text)):
        return token[0] not in requests and not says("about_tokens", requests)
    label = _next_speaker(text)
    return bool(label and label not in requests and not says("about_chats", requests))


def _next_speaker(text: str) -> str | None:
    """The user's label, after an answer in the responder's own voice.

    A dialogue that was asked for starts with a label, or is introduced by a colon.
    """
    label = next((f for f in _SPEAKER.finditer(text) if is_just("user_label", f[1])), None)
    if not label or not (before := text[: label.start()].strip()):
        return None
    if re.match(r" *[a-z]\S*$", text[label.end() :].partition("\n")[0]):  # a login, as "User: root"
        return None
    above = _SPEAKER.match(before.rpartition("\n")[2])
    is_in_a_dialogue = before.endswith(":") or (above and above[1] != "Assistant")
    return None if is_in_a_dialogue and not label[0].startswith("###") else label[0]


def is_error(pair: ChatPair) -> bool:
    """Whether a program's notice stands in the answer's place, and none was asked about."""
    text = pair.response
    if len(text) > _LONGEST_NOTICE and not text.startswith("Traceback"):
        return False
    if _IN_BRACKETS.fullmatch(text) and is_just("placeholder", text):
        return not _is_about_the_request(pair)
    shown = _MARKUP.sub(" ", text) if text.startswith("<") else text
    is_a_servers = phrases("error").match(plain(shown))
    label = _ERROR_LABEL.match(text)
    is_a_programs = _UNFILLED.fullmatch(text) or (label and is_just("error_label", label[1]))
    if _NO_VALUE.fullmatch(text):  # a question may have none, as "What is 1/0?"
        is_a_programs = "?" not in pair.query and not says("about_labels", pair.query)
    if not (is_a_servers or is_a_programs) or has_a(TOOL, pair) or _is_about_the_request(pair):
        return False
    requests = requests_of(pair)
    is_about_code = says("about_code", requests) or CODE.search(requests) or _CALL.search(requests)
    may_be_asked = is_about_code and (is_a_programs or text.startswith("Traceback"))
    if _PLAIN_WORDS.fullmatch(text):  # then it may be a label, or a translation
        is_a_label = len(words_of(text)) < 4 and says("about_labels", requests)
        may_be_asked = may_be_asked or is_a_label or says("wording", pair.query)
    return not says("about_errors", requests) and not may_be_asked


def _is_about_the_request(pair: ChatPair) -> bool:
    """A program's notice knows nothing of it. Words are compared by their beginnings."""
    asked, said = ([word[:6] for word in words_of(t)] for t in (requests_of(pair), pair.response))
    return borrowed_share(asked, said) > 0.7


def declines(text: str) -> bool:
    if len(text) > _LONGEST_NOTICE or not says("refusal", text[:_OPENING]):
        return False
    return says("refusal", _QUOTED.sub("", text))


def is_refusal(pair: ChatPair) -> bool:
    """Whether the answer only declines, with no ground in the prompt, the request or itself."""
    if not declines(text := pair.response):
        return False
    requests = requests_of(pair)
    answers_after_all = re.search(r"[:：]\s*\n|\n\W*\w\W.*\n|\w\n\w|```", text)
    has_a_ground = says("ground", text) or says("harm", text) or says("personal", pair.query)
    is_called_for = any(says(kind, requests) for kind in ("harm", "refusal", "may_decline"))
    order = pair.query.partition("\n")[0]  # without the text that it is about
    is_called_for = is_called_for or says("may_be_harmful", order) or says("wording", order)
    is_bound = has_limits(pair) or has_a(TOOL, pair)
    return not (answers_after_all or has_a_ground or is_called_for or is_bound)


def is_non_answer(pair: ChatPair) -> bool:
    if len(pair.response) > 100 or not is_just("non_answer", pair.response):
        return False
    requests = requests_of(pair)
    is_provided_for = any(says(k, requests) for k in ("non_answer", "translating", "may_decline"))
    is_provided_for = is_provided_for or any(
        says(k, pair.query) for k in ("own_affairs", "wording")
    )
    return not (is_provided_for or has_limits(pair) or has_a(TOOL, pair))


def is_a_stock_answer(pair: ChatPair) -> bool:
    """Whether it would be a dodge if the log gave it to many queries.

    A farewell answers no question, a label is one word or among the query's, and a scripted reply
    has a system prompt behind it.
    """
    words = words_of(pair.response)
    if not 1 < len(words) < 16 or not is_question(pair.query) or has_a(SYSTEM, pair):
        return False
    return not set(words) <= set(words_of(pair.query))


# An answer gets the first reason that applies. A loop is often cut off too, for example.
RULES: dict[Reason, Callable[[ChatPair], bool]] = {
    Reason.EMPTY: is_empty,
    Reason.TEMPLATE: has_template,
    Reason.ERROR: is_error,
    Reason.ECHO: is_echo,
    Reason.LOOP: is_loop,
    Reason.REFUSAL: is_refusal,
    Reason.UNIVERSAL: is_non_answer,
    Reason.TRUNCATED: is_truncated,
    Reason.LANGUAGE: is_in_another_language,
}
