"""Tuned weights for a decoder, and tuned queries or an index mapping for a search engine.

All return lines. `out` is where the caller will put them, and must be no input.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from mlcl_plugins.clir.candidates.weights import cdec_lines, moses_lines
from mlcl_plugins.clir.search.engines import engine_query, lucene_query
from mlcl_plugins.clir.serving.answers import SearchBox
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.clir.serving.mapping import index_definition
from mlcl_plugins.clir.tuning.decoders import CDEC_PAIR, decoder_weights
from mlcl_plugins.files.errors import warn
from mlcl_plugins.files.writing import protect_inputs, write_lines
from mlcl_plugins.workflows.clir.search.loading import load_model, open_data, protect_data
from mlcl_plugins.workflows.clir.search.query_source import QuerySource
from mlcl_plugins.workflows.clir.search.search import announce_empty


def export_weights(
    checkpoint: Path,
    *,
    format: str,
    template: Path | None,
    sparse_out: Path | None,
    pair_prefix: str | None,
    out: Path | None,
) -> Iterable[str]:
    """For `cdec` or `moses`. Moses' sparse weights are written to `sparse_out`, if it is given."""
    protect_inputs([out, sparse_out], [checkpoint, template])
    model = load_model(checkpoint)
    if format == "cdec" and pair_prefix is None:
        pair_prefix = CDEC_PAIR
    elif format == "cdec" and pair_prefix != CDEC_PAIR:
        warn(f"cdec's own word pairs are named {CDEC_PAIR}, and need no --pair-prefix.")
    weights = decoder_weights(model, pair_prefix)
    if model.posterior:
        warn("these weights were tuned for posterior queries; a decoder's 1-best may not gain.")
    if format == "cdec":
        return cdec_lines(weights.values)
    lines, sparse = moses_lines(weights, template, sparse_path=sparse_out)
    if sparse_out:
        write_lines(sparse_out, sparse)
    return lines


def export_queries(
    box: SearchBox, source: QuerySource, *, format: str, field: str | None
) -> Iterable[str]:
    """A line for each query, for `lucene` or `elasticsearch`."""
    scorings = [model.scoring for model in box.languages.models.values()]
    if format == "lucene" and any(
        own.tie_breaker < 1 or any(own.field_weights) for own in scorings
    ):
        warn(
            "Lucene's syntax gets a flat sum over one field, which ranks worse than this model. "
            "--format elasticsearch keeps its fields, and counts a word's translations as one."
        )
    for key, own in announce_empty(source.translations(box)):
        if format == "lucene":
            yield f"{key}\t{lucene_query(own.words(), field)}"
        else:
            query = engine_query(own.words(), field or "text", own.structure())
            yield json.dumps({"id": key, "query": query}, ensure_ascii=False)


def export_mapping(data: Path, *, field: str | None, out: Path | None) -> Iterable[str]:
    """The definition of an OpenSearch index for the documents of a bundle or prepared data."""
    protect_data([out], data, [])
    index = (opened := open_data(data)).index
    stored = opened.field_names if isinstance(opened, Bundle) else []
    definition = index_definition(index.analyser, field or "text", index.bm25, stored)
    return [json.dumps(definition, indent=2, ensure_ascii=False)]
