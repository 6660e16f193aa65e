"""Translation memories and programs' message catalogues, as parallel text."""

from collections.abc import Iterator
from pathlib import Path

from mlcl_plugins.clir.translators.memories.formats import READERS, locale_of, short_code
from mlcl_plugins.clir.translators.memories.messages import plain_pair
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.folders import ending, files_below


def read_memory(path: Path, query_lang: str, doc_lang: str) -> list[tuple[str, str]]:
    """The distinct pairs of a text in the queries' language and one in the documents'."""
    if query_lang == "und":
        raise InputError(f"{path} may hold many languages. Name the queries' with --query-lang.")
    pairs: dict[tuple[str, str], None] = {}
    found: set[str] = set()
    for file in memory_files(path, query_lang, doc_lang):
        for unit in READERS[ending(file)](file):
            texts = {short_code(tag): text for tag, text in unit}
            found.update(texts)
            # A text of no stated language is in the one that its partner is not in.
            source, target = (texts.get(code, texts.get("")) for code in (query_lang, doc_lang))
            if source and target and source != target and all(pair := plain_pair(source, target)):
                pairs[pair] = None
    if not pairs:
        held = f" It has {', '.join(sorted(found - {''}))}." if found - {""} else ""
        raise InputError(
            f"{path} holds no finished translation between {query_lang} and {doc_lang}.{held} "
            "Give TMX, XLIFF, PO or MO files of these languages, or correct --query-lang."
        )
    return list(pairs)


def memory_files(path: Path, query_lang: str, doc_lang: str) -> Iterator[Path]:
    """In a tree of locales, those of other languages are not opened."""
    if path.is_dir():
        locales = {None, query_lang, doc_lang}
        files = (file for file in files_below(path) if ending(file) in READERS)
        return (file for file in files if locale_of(file) in locales)
    if path.exists() and ending(path) in READERS:
        return iter([path])
    cause = "is no translation memory" if path.exists() else "does not exist"
    raise InputError(f"{path} {cause}. Give a folder, or a file that ends in {', '.join(READERS)}.")
