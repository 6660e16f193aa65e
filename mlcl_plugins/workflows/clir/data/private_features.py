"""Keep the rare words of a log out of the names of features, and so out of every model."""

import functools
import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlcl_plugins.clir.candidates.features import HIDDEN, PAIR, pair_terms
from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.forest.packed import Names, Vocabulary
from mlcl_plugins.clir.labels.labelled import is_made
from mlcl_plugins.clir.labels.privacy import PUBLIC_ORIGINS, QueryPrivacy
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.embedded import Translator
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.data import PreparedData, Split
from mlcl_plugins.clir.tuning.model import Model

# Whether a term of a query gives away no more than the sources or several queries do.
MayStore = Callable[[str], bool]


def privacy_of(data: PreparedData) -> QueryPrivacy:
    """Gathered queries are private, unless they were made or their whole split is public."""
    splits = {name: data.split(name) for name in data.sizes}
    texts = {
        key: "\n".join(sentences)
        for split in splits.values()
        for key, sentences in zip(split.ids, split.sentences, strict=True)
    }
    private = [
        key
        for name, counts in data.labels.items()
        if sum(counts.get(origin, 0) for origin in PUBLIC_ORIGINS) < data.sizes[name]
        for key in splits[name].ids
        if not is_made(key)
    ]
    return QueryPrivacy(texts, private, data.query_analyser)


def storable(privacy: QueryPrivacy, translator: Mixture | Translator | None) -> MayStore:
    return functools.cache(
        lambda term: term in privacy.common_terms or bool(translator and translator.has_entry(term))
    )


def without_private_words(model: Model, data: PreparedData) -> tuple[Model, MayStore]:
    """A model that learned from every word of a log, as in 0.3.0, and the terms that it keeps."""
    privacy, names = privacy_of(data), replace(data.names)
    may_store, splits = storable(privacy, data.translator()), map(data.split, data.sizes)
    hide_private_features(
        names, splits, privacy, may_store=may_store, given=data.weights.values, index=data.index
    )
    hidden = data.names.features.keys() - names.features.keys()

    def kept(table: Mapping[str, Any], keeps: Callable[[str], bool]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if keeps(key)}

    values, vectors = (
        kept(table, lambda name: name not in hidden)
        for table in (model.weights.values, model.weights.vectors)
    )
    grown = model.grown and json.dumps(
        {name: kept(table, may_store) for name, table in json.loads(model.grown).items()}
    )
    return replace(model, weights=Weights(values, vectors), grown=grown), may_store


def hide_private_features(
    names: Names,
    splits: Iterable[Split],
    privacy: QueryPrivacy,
    *,
    may_store: MayStore,
    given: Container[str],
    index: Index,
) -> None:
    """Rename the features that few queries have, unless their words are known from elsewhere.

    Args:
        given: the features that the translator's weights name.
    """
    common = privacy.common(_features_by_query(splits))

    def is_public(number: int, name: str) -> bool:
        if number in common or name in given:
            return True
        if not name.startswith(PAIR):  # a decoder's own feature may be named after a word too
            return False
        source, target = pair_terms(name)
        return may_store(source) and (not target or target in index.terms)

    features = enumerate(names.features.strings)
    renamed = {name: name if is_public(n, name) else f"{HIDDEN}{n}" for n, name in features}
    names.features = Vocabulary(renamed.values())
    names.vectors = {k: size for k, size in names.vectors.items() if renamed.get(k, k) == k}


def _features_by_query(splits: Iterable[Split]) -> Iterator[tuple[str, list[int]]]:
    for split in splits:
        for key, forests in zip(split.ids, split.queries(grown=bool(split.grown)), strict=True):
            yield key, np.unique(np.concatenate([each.feature_ids for each in forests])).tolist()
