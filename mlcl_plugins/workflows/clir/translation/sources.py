"""A mixture of the user's sources that is made for no queries, and searches untuned."""

from collections.abc import Sequence
from pathlib import Path

from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.workflows.clir.translation.mixing import WIDTH, Sources, build_mixture


def write_translator(
    index: Path,
    out: Path,
    *,
    parallel: Sequence[tuple[Path, Path]],
    dictionaries: Sequence[Path],
    memories: Sequence[Path],
    encoder: str | None,
    query_lang: str,
) -> None:
    texts = (path for pair in parallel for path in pair)
    protect_inputs([out], [index, *texts, *dictionaries, *memories])
    sources = Sources(parallel, dictionaries, memories, encoder, None)
    indexed = Index(index)
    analyser = Analyser(query_lang, indexed.analyser.pretokenized)
    build_mixture(out, sources, indexed, analyser, width=WIDTH, sentences={}, privacy=None)
