"""A mixture's setting `posterior`, which needs neither torch nor fairseq."""

from collections.abc import Callable
from pathlib import Path

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.runs import DEPTH
from mlcl_plugins.clir.search.scoring import STRUCTURED, Scoring
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.translators.mixture.decoder import WEIGHTS
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.workflows.clir.data.documents import write_index
from mlcl_plugins.workflows.clir.translation.mixing import Sources, build_mixture

Search = Callable[[str], list[str]]  # from a query to the ids of its hits


def untuned(
    corpus: Path, sources: Sources, language: str, work: Path, scoring: Scoring = STRUCTURED
) -> Search:
    """The index and the mixture stay in `work`, for the next call."""
    if not (work / "index").exists():
        write_index(corpus, work / "index", doc_lang="en", pretokenized=False, structured=True)
    index, folder = Index(work / "index", scoring), work / "translator"
    if not folder.exists():
        source = Analyser(language)
        build_mixture(folder, sources, index, source, width=12, sentences={}, privacy=None)
    mixture = Mixture.load(folder)
    model = Model(
        weights=Weights(WEIGHTS),
        query_analyser=mixture.headwords.analyser,
        document_analyser=index.analyser,
        posterior=True,
        scoring=scoring,
    )
    translator = QueryTranslator(model, mixture, index)
    return lambda text: index.ids(index.search(translator.translate(text).query, DEPTH).documents)
