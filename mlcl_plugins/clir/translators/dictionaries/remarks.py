"""Take away what a dictionary says about a word, and leave the word."""

import re

_REMARK = re.compile(r"\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]|<[^<>]*>")
_BETWEEN_SLASHES = re.compile(r"(?<!\S)//?[^/\s](?:</|[^/])*//?(?![^\s,;])")
_STRESS = re.compile("(?<=[а-яА-Я])\u0301")  # which only dictionaries write
_PLACEHOLDER = re.compile(r"\b(?:sb|sth|etw|jd[mns]?)\.(?:[’']s)?/?|^to (?=\w)")
_PERSONS = re.compile(r"\b(?:ich|er|sie|es|I|he|she|it)(?:/(?:er|sie|es|he|she|it))+ ")


def without_remarks(text: str) -> str:
    """Remarks on grammar and usage, which may nest, and sounds or abbreviations between slashes."""
    text, removed = _BETWEEN_SLASHES.sub("", text) if " /" in text else text, 1
    while removed:
        text, removed = _REMARK.subn("", text)
    return (_STRESS.sub("", text) if "\u0301" in text else text).strip()


def without_placeholders(phrase: str) -> str:
    """`run` for `to run`, and `läuft` for `er/sie läuft`."""
    phrase = phrase.strip()
    if " " not in phrase:
        return phrase
    return _PLACEHOLDER.sub("", _PERSONS.sub("", phrase)).strip()
