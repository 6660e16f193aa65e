"""Check a glossary before anything depends on it."""

from pathlib import Path

from mlcl_plugins.clir.translators.glossary import BAN, KEEP, PIN, Glossary, read_glossary
from mlcl_plugins.text.analyser import Analyser


def count_rules(
    path: Path, *, query_lang: str, doc_lang: str, pretokenized: bool
) -> dict[str, int]:
    """By kind. A malformed row or a contradiction is refused."""
    rules, target = read_glossary(path), Analyser(doc_lang, pretokenized).with_usual_stopwords()
    Glossary(rules, Analyser(query_lang, pretokenized), target)
    return {kind: sum(rule.kind == kind for rule in rules) for kind in (PIN, BAN, KEEP)}
