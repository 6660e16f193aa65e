"""A bundle as transformers of PyTerrier. Importing this needs PyTerrier, but no Java."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import pyterrier as pt

from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.workflows.clir.search.retriever import Retriever


class _BundleTransformer(pt.Transformer):
    def __init__(self, bundle: PathLike | Retriever, lang: str | None) -> None:
        self.retriever = bundle if isinstance(bundle, Retriever) else Retriever(bundle)
        self.lang = lang

    def _queries(self, topics: pd.DataFrame) -> Iterator[tuple[str, str | None]]:
        """Each query with its language, which a column `lang` may give."""
        pt.validate.query_frame(topics, extra_columns=["query"], context=self)
        stated = topics["lang"] if "lang" in topics else [None] * len(topics)
        languages = (code if isinstance(code, str) and code else self.lang for code in stated)
        return zip(topics["query"], languages, strict=True)


class Translate(_BundleTransformer):
    """Adds `query_toks`: the weighted terms of each query, in the documents' language.

    PyTerrier's retrievers look these up as they are. So by default they are mlcl's stems, and
    `stem` makes another index's term of a word.
    """

    def __init__(
        self,
        bundle: PathLike | Retriever,
        *,
        lang: str | None = None,
        stem: Callable[[str], str] | None = None,
    ) -> None:
        super().__init__(bundle, lang)
        self.stem = stem or self.retriever.term

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
        terms = [self._terms(query, lang) for query, lang in self._queries(inp)]
        return inp.assign(query_toks=pd.Series(terms, inp.index, object))

    def _terms(self, query: str, lang: str | None) -> dict[str, float]:
        terms: Counter[str] = Counter()
        for word, weight in self.retriever.weighted_words(query, lang=lang).items():
            terms.update({self.stem(word): weight})
        return {term: weight for term, weight in terms.items() if term}


class Retrieve(_BundleTransformer):
    """Searches for each `query`. `metadata` may name `title`, `text` and stored fields."""

    def __init__(
        self,
        bundle: PathLike | Retriever,
        *,
        lang: str | None = None,
        num_results: int = 1000,
        filter: Mapping[str, Any] | None = None,
        metadata: Sequence[str] = (),
    ) -> None:
        super().__init__(bundle, lang)
        self.num_results, self.filter = num_results, filter
        self.metadata = [name for name in metadata if name != "docno"]

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
        rows, places = [], []
        for place, (query, lang) in enumerate(self._queries(inp)):
            hits = self.retriever.search(
                query, lang=lang, depth=self.num_results, filter=self.filter
            )
            rows += [
                (key, score, rank, *self._values(key)) for rank, (key, score) in enumerate(hits)
            ]
            places += [place] * len(hits)
        found = pd.DataFrame(rows, columns=["docno", "score", "rank", *self.metadata])
        return inp.iloc[places].reset_index(drop=True).assign(**found)

    def _values(self, key: str) -> list[Any]:
        if not self.metadata:
            return []
        document = self.retriever.document(key)
        values = document["fields"] | {"title": document["title"], "text": document["text"]}
        return [values.get(name) for name in self.metadata]
