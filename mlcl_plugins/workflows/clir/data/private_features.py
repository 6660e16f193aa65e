"""Keep the rare words of a log out of the names of features, and so out of every model."""

from collections.abc import Callable, Container, Iterable, Iterator

import numpy as np

from mlcl_plugins.clir.candidates.features import HIDDEN, PAIR, pair_terms
from mlcl_plugins.clir.forest.packed import Names, Vocabulary
from mlcl_plugins.clir.labels.privacy import QueryPrivacy
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.tuning.data import Split


def hide_private_features(
    names: Names,
    splits: Iterable[Split],
    privacy: QueryPrivacy,
    *,
    may_store: Callable[[str], bool],
    given: Container[str],
    index: Index,
) -> None:
    """Rename the features that few queries have, unless their words are known from elsewhere.

    Args:
        may_store: whether a term of the queries' language is known from elsewhere.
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
