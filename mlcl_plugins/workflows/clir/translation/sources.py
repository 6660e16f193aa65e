"""A mixture of the user's sources that is made for no queries, and searches untuned."""

from collections.abc import Sequence
from pathlib import Path

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.mixture.decoder import WEIGHTS
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.model import Model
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


def untuned_model(mixture: Mixture, index: Index) -> Model:
    """The setting `posterior`: every translation, by its probability."""
    return Model(
        weights=Weights(dict(WEIGHTS)),
        query_analyser=mixture.headwords.analyser,
        document_analyser=index.analyser,
        posterior=True,
        scoring=index.scoring,
    )
