"""Search a bundle: readable hits, a TREC run, or queries for another engine."""

import itertools
import json
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from mlcl_plugins.clir.forest.compiling import interpreting
from mlcl_plugins.clir.search.collection import opaque_id, read_queries
from mlcl_plugins.clir.search.engines import elasticsearch_query, lucene_query
from mlcl_plugins.clir.search.runs import run_lines
from mlcl_plugins.clir.serving.answers import Answer, Hit, SearchBox
from mlcl_plugins.clir.serving.opensearch import EngineAddress
from mlcl_plugins.clir.serving.snippets import one_line
from mlcl_plugins.clir.serving.translation import Translation
from mlcl_plugins.clir.tuning.searcher import Searcher
from mlcl_plugins.files.errors import InputError, excerpts
from mlcl_plugins.workflows.clir.search.loading import open_search_box, protect_data
from mlcl_plugins.workflows.clir.search.query_source import (
    EMPTY_ADVICE,
    QuerySource,
    announce_empty,
)

_INTERPRETED_CHARACTERS = 500  # up to here, translating takes less time than loading numba
_LISTED_TRANSLATIONS = 5
_LEAST_LISTED_SCORE = 0.005
_WIDTH, _INDENT = 100, " " * 4


@dataclass(frozen=True)
class BundleQueries:
    """A bundle, the queries for it, and where the caller will put the result."""

    bundle: Path
    checkpoint: Path | None  # which a bundle refuses
    source: QuerySource
    translation: str | None
    engine: EngineAddress | None
    _: KW_ONLY
    out: Path | None
    posterior: bool
    max_terms: int | None
    glossary: Path | None

    def open(self) -> SearchBox:
        source = self.source
        protect_data([self.out], self.bundle, [self.glossary, *source.files()])
        if source.split or source.redecode or not any([source.typed, *source.files()]):
            raise InputError(
                f"{self.bundle} is a bundle, which holds no queries. Give --query or --queries."
            )
        return open_search_box(
            self.bundle,
            self.checkpoint,
            posterior=self.posterior,
            max_terms=self.max_terms,
            glossary=self.glossary,
            engine=self.engine,
        )

    def texts(self) -> dict[str, str]:
        if self.source.queries:
            return read_queries(self.source.queries)
        return {str(number): text for number, text in enumerate(self.source.typed, 1)}

    def translations(self, box: SearchBox) -> Iterator[tuple[str, Translation]]:
        if self.source.candidates:
            queries = self.source.weighted_queries(Searcher(box.data, box.model, self.max_terms))
            return ((key, Translation(box.data.index, query)) for key, query in queries)
        return ((k, box.translate(text, self.translation)) for k, text in self.texts().items())


def answer_lines(
    queries: BundleQueries, *, depth: int, explain: bool, as_json: bool
) -> Iterator[str]:
    box, texts = queries.open(), queries.texts()
    is_short = sum(map(len, texts.values())) <= _INTERPRETED_CHARACTERS
    for number, (key, text) in enumerate(texts.items()):
        with interpreting() if is_short else nullcontext():
            answer = box.answer(text, queries.translation, depth=depth, explain=explain)
        if as_json:
            yield json.dumps({"id": key, **answer}, ensure_ascii=False)
            continue
        if len(texts) > 1:
            yield from [""] * bool(number) + [f"== {key}: {one_line(text)}"]
        yield from _readable(answer)


def bundle_run(queries: BundleQueries, *, depth: int) -> Iterator[str]:
    box = queries.open()
    finder, drop = box.finder, box.data.drop_self_matches and not queries.source.typed

    def ranking(key: str, translation: Translation) -> list[tuple[str, float]]:
        found = finder.ranking(translation, depth + drop)
        spelt = ((opaque_id(document, f"a hit of query {key}"), s) for document, s in found)
        return [hit for hit in spelt if not (drop and hit[0] == key)][:depth]

    translations = queries.translations(box)
    if not (queries.source.candidates or queries.engine):
        translations, again = itertools.tee(translations)
        announced = announce_empty((key, translation.query) for key, translation in again)
        translations = (own for own, _ in zip(translations, announced, strict=True))
    return run_lines((key, ranking(key, translation)) for key, translation in translations)


def engine_queries(queries: BundleQueries, *, format: str, field: str | None) -> Iterable[str]:
    """A line for each query, for `lucene` or `elasticsearch`."""
    words = ((key, own.words()) for key, own in queries.translations(queries.open()))
    if format == "lucene":
        return (f"{key}\t{lucene_query(own, field)}" for key, own in words)
    return (elasticsearch_query(key, own, field or "text") for key, own in words)


def _readable(answer: Answer) -> Iterator[str]:
    for source, terms in itertools.groupby(answer["terms"], key=lambda term: term["source"]):
        own = [f"{term['word']} {term['weight']:.2g}" for term in terms]
        if source and len(own) > _LISTED_TRANSLATIONS:
            own[_LISTED_TRANSLATIONS:] = ["..."]
        yield one_line(_arrow(source, ", ".join(own)))
    if answer["untranslated"]:
        yield f"No translation was found for {excerpts(answer['untranslated'])}. {EMPTY_ADVICE}"
    if not answer["hits"]:
        yield "No document matches."
    for rank, hit in enumerate(answer["hits"], 1):
        yield ""
        yield from _hit_lines(rank, hit)


def _hit_lines(rank: int, hit: Hit) -> Iterator[str]:
    key = one_line(hit["id"])
    heading = f"{hit['title']}  [{key}]" if hit["title"] else f"[{key}]"
    yield f"{rank:2}. {heading}  {hit['score']:.2f}"
    yield from textwrap.wrap(
        hit["snippet"], _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT
    )
    reasons = hit.get("explanation", [])
    listed = [reason for reason in reasons if reason["score"] >= _LEAST_LISTED_SCORE]
    for reason in listed:
        pair = one_line(_arrow(reason["source"], reason["word"]))
        yield f"{_INDENT}{reason['score']:+6.2f}  {pair}"


def _arrow(source: str, target: str) -> str:
    return f"{source} → {target}" if source else target
