"""The definition of an OpenSearch index that analyses text as mlcl does."""

from typing import Any

from mlcl_plugins.clir.search.index import LUCENES, Bm25
from mlcl_plugins.clir.serving.opensearch import TITLE
from mlcl_plugins.files.errors import warn
from mlcl_plugins.text.analyser import Analyser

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
_WORD = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*"


def index_definition(analyser: Analyser, field: str, bm25: Bm25 = LUCENES) -> dict[str, Any]:
    """The body of a request that creates the index. A title counts as text, as it does in mlcl."""
    text = {"type": "text", "analyzer": "mlcl", "similarity": "mlcl"}
    return {
        "settings": {
            "similarity": {"mlcl": {"type": "BM25", **bm25._asdict()}},
            "analysis": _analysis(analyser),
        },
        "mappings": {"properties": {TITLE: text | {"copy_to": field}} | {field: text}},
    }


def _analysis(analyser: Analyser) -> dict[str, Any]:
    language = analyser.language
    if language in _SEGMENTED and not analyser.pretokenized:
        nearest, plugin = _SEGMENTED[language]
        warn(
            f"no analyser of OpenSearch cuts '{language}' into the same words as mlcl, so its "
            f"ranking will differ. This mapping has `{nearest}`; the plugin {plugin} comes closer."
        )
        return {"analyzer": {"mlcl": {"type": nearest}}}
    stopwords = sorted({word for entry in analyser.stopwords for word in analyser.words(entry)})
    filters: dict[str, dict[str, Any]] = {}
    tokenizer: dict[str, Any] = {"type": "whitespace"}
    if not analyser.pretokenized:
        tokenizer = {"type": "pattern", "pattern": _WORD, "group": 0}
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
    return {
        "tokenizer": {"mlcl": tokenizer},
        "filter": filters,
        "analyzer": {"mlcl": {"type": "custom", "tokenizer": "mlcl", "filter": list(filters)}},
    }
