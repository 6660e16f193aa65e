"""A program's message, less its placeholders, accelerators and markup."""

import html
import re

_PLACEHOLDER = re.compile(
    r"%%"
    r"|%(?:\d+\$|\(\w+\))?[-+#0']*(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d+|\*(?:\d+\$)?))?"  # printf's
    r"(?:<PRI\w+>|(?:hh?|ll?|[Ljzt])?[a-zA-Z@])"
    r"|%L?\d+|%\{\w+\}"  # Qt's and Ruby's
    r"|\$?\{\{? ?[\w.$]*(?:[:!,][^{}]*)? ?\}\}?|\$\w+",  # braces, and the shell's
    re.ASCII,
)
_PLURAL = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select\w*)\s*,")  # ICU's {n, plural, one {# file}}
_PLURAL_CASE = re.compile(r"(?:=\d+|\w+)\s*\{")
_TAG = re.compile(r"<(/?)([a-zA-Z][\w:-]*|\d+)((?:\s[^<>]*)?/?)>")
_UNCLOSED_TAGS = {"br", "hr", "li", "p"}
_ENTITY = re.compile(r"&#?\w+;")
_ADDED_ACCELERATOR = re.compile(r"[(（][_&~]\w[)）]")  # ファイル(_F)
_MARKED_WORD = re.compile(r"(?<![\w&~])([^\W_]*)[_&~]([^\W\d_]+)(?![\w&~])")
_MAX_LABEL_WORDS = 8  # a longer message is no menu item or button


def plain_pair(source: str, target: str) -> tuple[str, str]:
    """A side without a letter becomes empty."""
    source, target = _without_code(source), _without_code(target)
    return _without_accelerator(source, target), _without_accelerator(target, source)


def _without_code(text: str) -> str:
    def untagged(tag: re.Match[str]) -> str:
        """The <file> of a command's usage is no tag, and gets translated."""
        closes, name, rest = tag.groups()
        is_tag = closes or "=" in rest or rest.endswith("/") or f"</{name}>" in tag.string
        return " " if is_tag or name.lower() in _UNCLOSED_TAGS else tag[0]

    if _PLURAL.search(text):
        text = _PLURAL_CASE.sub(" ", _PLURAL.sub(" ", text))
    text = _TAG.sub(untagged, _PLACEHOLDER.sub(" ", text))
    text = _ADDED_ACCELERATOR.sub("", _ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
    return " ".join(text.split()) if any(map(str.isalpha, text)) else ""


def _without_accelerator(text: str, translation: str) -> str:
    """`Fi_chier` has one. `max_size`, which both sides have, and `R&D` do not."""
    marked = list(_MARKED_WORD.finditer(text))
    if len(marked) != 1 or text.count(" ") >= _MAX_LABEL_WORDS:
        return text
    word, before, after = marked[0].group(0, 1, 2)
    is_name = before and (word in translation or word.isupper())
    return text if is_name else text.replace(word, before + after)
