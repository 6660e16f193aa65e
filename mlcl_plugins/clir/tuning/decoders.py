"""A model's weights under the names that a decoder knows."""

import re

from mlcl_plugins.clir.candidates.features import PAIR, pair_terms
from mlcl_plugins.clir.candidates.lists import TOTAL
from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.tuning.growth import GROWN
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.files.errors import InputError, warn

CDEC_PAIR = "LT:"  # of cdec's LexicalFeatures


def decoder_weights(model: Model, pair_prefix: str | None) -> Weights:
    """Word pairs become cdec's LT:source:target, or with another prefix Moses' source~target."""
    tuned = model.weights.values
    if TOTAL in tuned:
        raise InputError(
            "this model rescales the decoder's total score, since the decoder's weights were "
            "not at hand. Prepare the data with --weights, and tune again."
        )
    values = {name: w for name, w in tuned.items() if not name.startswith((PAIR, GROWN))}
    pairs = [name for name, weight in tuned.items() if weight and name.startswith(PAIR)]
    if pairs and pair_prefix is None:
        warn(
            f"{len(pairs):,} word-pair weights are left out. Name the decoder's feature for "
            "them with --pair-prefix, or prepare with --no-pairs to tune without them."
        )
    elif pairs and pair_prefix is not None:
        for name in _pairs_that_fire(model, pairs):
            renamed = _renamed(name, pair_prefix)  # the decoder may weigh this pair already
            values[renamed] = values.get(renamed, 0.0) + tuned[name]
    return Weights(values, model.weights.vectors)


def _pairs_that_fire(model: Model, pairs: list[str]) -> list[str]:
    """A decoder pairs two words only where its phrase or rule links them."""
    if not model.document_analyser.pretokenized:
        warn("the pairs are of stems. To get the decoder's tokens, use --pretokenized.")
    if model.linked_pairs is None:
        warn("this model does not say which pairs had alignments; the others will never fire.")
    linked = [
        name
        for name in pairs
        if pair_terms(name)[1] and (model.linked_pairs is None or name in model.linked_pairs)
    ]
    if len(linked) < len(pairs):
        warn(
            f"{len(pairs) - len(linked):,} of {len(pairs):,} word-pair weights are left out, since "
            "no alignment of the decoder's links their words."
        )
    if model.shared_pairs:
        warn(
            "some words were aligned to several source words or to none, so the decoder's scores "
            "will differ from mlcl's. For equal scores, let it print its own pair features, and "
            "prepare with --no-pairs."
        )
    return linked


def _renamed(name: str, prefix: str) -> str:
    source, target = pair_terms(name)
    if prefix == CDEC_PAIR:
        return re.sub("[=;]", "_", f"{prefix}{source}:{target}")  # as cdec escapes them
    return f"{prefix}{source}~{target}"
