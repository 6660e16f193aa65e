"""The definition of an engine's index that analyses text as mlcl does."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from mlcl_plugins.clir.search.engines import OPENING, TITLE
from mlcl_plugins.clir.search.index import LUCENES, Bm25
from mlcl_plugins.clir.search.scoring import OPENING_TERMS
from mlcl_plugins.files.errors import warn
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.punctuation import PLAIN_WORD, SECOND_SPELLINGS, WORD, number_rewrites

# The Snowball stemmers that Lucene has too.
SNOWBALL = {
    "ar": "Arabic",
    "ca": "Catalan",
    "da": "Danish",
    "de": "German",
    "el": "Greek",
    "en": "English",
    "es": "Spanish",
    "et": "Estonian",
    "eu": "Basque",
    "fi": "Finnish",
    "fr": "French",
    "ga": "Irish",
    "hi": "Hindi",
    "hu": "Hungarian",
    "hy": "Armenian",
    "id": "Indonesian",
    "it": "Italian",
    "lt": "Lithuanian",
    "ne": "Nepali",
    "nl": "Dutch",
    "no": "Norwegian",
    "pt": "Portuguese",
    "ro": "Romanian",
    "ru": "Russian",
    "sr": "Serbian",
    "sv": "Swedish",
    "ta": "Tamil",
    "tr": "Turkish",
    "yi": "Yiddish",
}
# For segmented languages: the nearest analyser that is built in, and a plugin that does better.
_SEGMENTED = {
    "zh": ("cjk", "analysis-smartcn"),
    "ja": ("cjk", "analysis-kuromoji"),
    "ko": ("cjk", "analysis-nori"),
    "th": ("thai", "analysis-icu"),
    **dict.fromkeys(("lo", "km", "my"), ("standard", "analysis-icu")),
}
# mlcl folds more of these languages' spelling, or has another Dutch stemmer.
_DIFFERENT = ("ar", "hi", "nl")
# Those analysers in their parts, a tokeniser and filters, so that a character filter can go first.
_BUILT_IN = {
    "cjk": ("standard", ["cjk_width", "lowercase", "cjk_bigram", "stop"]),
    "thai": ("thai", ["lowercase", "decimal_digit"]),
    "standard": ("standard", ["lowercase"]),
}
# Engines have NFKC only in a plugin, so the mapping spells out its rules for these code points.
_FOLDED = (
    range(0xA0, 0x250),  # Latin, and the soft hyphen
    range(0x400, 0x460),  # Cyrillic
    range(0x2000, 0x2190),  # blanks, raised and lowered digits, signs such as ℃, fractions
    range(0xFB00, 0xFB18),  # ligatures
    range(0xFF01, 0xFF5F),  # full-width letters and digits
)


def index_definition(
    analyser: Analyser, field: str, bm25: Bm25 = LUCENES, stored: Sequence[str] = ()
) -> dict[str, Any]:
    """The body of a request that creates the index. A title counts as text, as it does in mlcl."""
    text = {"type": "text", "analyzer": "mlcl", "search_analyzer": "mlcl_query"}
    text["similarity"] = "mlcl"
    analysis = _analysis(analyser)
    whole = analysis["analyzer"]["mlcl"]
    analysis["analyzer"]["mlcl_opening"] = whole | {"filter": [*whole["filter"], "mlcl_first"]}
    first = {"mlcl_first": {"type": "limit", "max_token_count": OPENING_TERMS}}
    analysis["filter"] = analysis.get("filter", {}) | first
    with_opening = text | {"fields": {OPENING: text | {"analyzer": "mlcl_opening"}}}
    properties: dict[str, Any] = {name: {"type": "keyword"} for name in stored}  # for filters
    properties |= {TITLE: text | {"copy_to": field}} | {field: with_opening}
    return {
        "settings": {
            "similarity": {"mlcl": {"type": "BM25", **bm25._asdict()}},
            "analysis": analysis,
        },
        "mappings": {"properties": properties},
    }


def _analysis(analyser: Analyser) -> dict[str, Any]:
    language = analyser.language
    if language in _SEGMENTED and not analyser.pretokenized:
        nearest, plugin = _SEGMENTED[language]
        warn(
            f"no analyser of OpenSearch cuts '{language}' into the same words as mlcl, so its "
            f"ranking will differ. This mapping has `{nearest}`; the plugin {plugin} comes closer."
        )
        cutter, steps = _BUILT_IN[nearest]
        return _custom(analyser, cutter, steps)
    stopwords = sorted({word for entry in analyser.stopwords for word in analyser.words(entry)})
    filters: dict[str, dict[str, Any]] = {}
    tokenizer: dict[str, Any] = {"type": "whitespace"}
    if not analyser.pretokenized:
        word = WORD if analyser.version > 2 else PLAIN_WORD
        tokenizer = {"type": "pattern", "pattern": word, "group": 0}
        filters["mlcl_lower"] = {"type": "lowercase"}
        filters["mlcl_lower"] |= {"language": "turkish"} if language in ("tr", "az") else {}
    if stopwords:
        filters["mlcl_stop"] = {"type": "stop", "stopwords": stopwords}
    if analyser.is_stemmed and language in SNOWBALL:
        filters["mlcl_stem"] = {"type": "snowball", "language": SNOWBALL[language]}
        if language in _DIFFERENT:
            warn(f"OpenSearch stems '{language}' otherwise than mlcl, so its ranking will differ.")
    elif analyser.is_stemmed:
        warn(f"OpenSearch lacks mlcl's stemmer for '{language}', so only whole words will match.")
    parts = {"tokenizer": {"mlcl": tokenizer}, "filter": filters}
    return _custom(analyser, "mlcl", list(filters)) | parts


def _custom(analyser: Analyser, tokenizer: str, filters: list[str]) -> dict[str, Any]:
    """One analyser for documents, and one for the words of a query, which mlcl has analysed."""
    custom = {"type": "custom", "tokenizer": tokenizer, "filter": filters}
    if analyser.pretokenized:
        return {"analyzer": {"mlcl": custom, "mlcl_query": custom}}
    rewrites = (*number_rewrites(analyser.language), *SECOND_SPELLINGS)
    steps = {"mlcl_fold": {"type": "mapping", "mappings": _folding_rules(analyser)}}
    for number, rewrite in enumerate(rewrites if analyser.version > 2 else ()):
        steps[f"mlcl_rewrite_{number}"] = {
            "type": "pattern_replace",
            "pattern": rewrite.pattern,
            "replacement": rewrite.replacement.replace("\\", "$"),
        }
    return {
        "analyzer": {
            "mlcl": custom | {"char_filter": list(steps)},
            "mlcl_query": custom | {"char_filter": ["mlcl_fold"]},
        },
        "char_filter": steps,
    }


def _folding_rules(analyser: Analyser) -> list[str]:
    """From each character, and from a letter with a separate accent, to what mlcl indexes."""
    characters = [chr(point) for points in _FOLDED for point in points]
    spellings = dict.fromkeys([*characters, *(unicodedata.normalize("NFD", c) for c in characters)])
    return [
        f"{_escaped(written)}=>{_escaped(analyser.standardised(written))}"
        for written in spellings
        if analyser.standardised(written) != written
    ]


def _escaped(text: str) -> str:
    """Blanks, backslashes and `=>` have a meaning in a rule."""
    return "".join(c if c.isalnum() else f"\\u{ord(c):04x}" for c in text)
