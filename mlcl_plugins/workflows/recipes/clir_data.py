"""The retrieval recipe's steps from the user's files to an index, translators and tuning data."""

import itertools
import os
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from xopen import xopen

from mlcl_plugins.clir.search.collection import (
    document_files,
    find_corpus,
    find_queries,
    has_judgements,
    has_tuning_judgements,
)
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.options import ReadOptions
from mlcl_plugins.workflows.clir.data import collections
from mlcl_plugins.workflows.clir.data.documents import write_index
from mlcl_plugins.workflows.clir.data.judge import judge_queries
from mlcl_plugins.workflows.clir.data.prepare import prepare_data
from mlcl_plugins.workflows.clir.data.queries import gather_queries, write_queries
from mlcl_plugins.workflows.clir.translation.glossary import count_rules
from mlcl_plugins.workflows.clir.translation.lattices import write_lattices
from mlcl_plugins.workflows.clir.translation.mixing import write_dictionary
from mlcl_plugins.workflows.clir.translation.sources import write_translator
from mlcl_plugins.workflows.recipes.query_languages import Language, split_code
from mlcl_plugins.workflows.recipes.settings import SearchSettings
from mlcl_plugins.workflows.runner.step import Command, Step, given

_PASSAGES = 8
_LARGE_DICTIONARY_BYTES = 500_000


class DocumentSteps:
    """The steps that all query languages share."""

    def __init__(self, settings: SearchSettings, run: Path) -> None:
        s = self.settings = settings
        self.run, languages = run, s.languages()
        self.is_shared = len(languages) > 1
        _require_apart_from_pages(s)
        self.analysis: dict[str, Any] = {"doc_lang": s.doc_lang, "pretokenized": s.pretokenized}
        self.indexing: dict[str, Any] = {"stopwords": s.stopwords, "no_stopwords": s.no_stopwords}
        self.indexing |= {"bm25_k1": s.bm25_k1, "bm25_b": s.bm25_b}
        # Where later steps find the documents, the steps that put them there, and what they read.
        self.path, self.parsed, self.reads = s.collection, [], [s.collection]
        if self.is_shared or s.log[1:] or s.clicks[1:] or find_corpus(s.collection).is_dir():
            self.path, self.reads = run / "documents", []
            parse = partial(collections.write_documents, s.collection, out=self.path)
            step = Step(
                "documents", parse, makes=["documents"], reads=[s.collection], reading=s.reading
            )
            self.parsed = [step]
        # Since version 2, a mixture scores fields, and a log's rare words are not stored.
        is_mixed = languages[0].is_mixed()
        has_own_log = find_queries(s.collection) and not has_tuning_judgements(s.collection)
        self.version = 2 if is_mixed or s.log or s.clicks or has_own_log else 1
        job = partial(write_index, self.path, out=run / "index", **self.analysis, **self.indexing)
        self.index = Step(
            "index",
            partial(job, structured=is_mixed),
            makes=["index"],
            after=self.parsed,
            reads=given(*self.reads, s.stopwords),
            reading=s.reading,
            version=self.version,
        )


class LanguageSteps:
    """One query language's steps. Their results lie in RUN, or with several in RUN/CODE."""

    def __init__(self, documents: DocumentSteps, language: Language) -> None:
        s = self._settings = documents.settings
        self._documents, self.language, self.version = documents, language, documents.version
        self._prefix = language.code if documents.is_shared else ""
        self.home, self._index = documents.run / self._prefix, documents.run / "index"
        self._step = partial(self.step, reading=s.reading)
        self._languages: dict[str, Any] = documents.analysis | {"query_lang": language.tag}
        self._decoder: dict[str, Any] = {"weights": language.weights, "format": s.format}
        self._decoder |= {"plf_probabilities": s.plf_probabilities}
        # The collection that it is tuned on: the user's, or a copy with its own queries alone.
        self.collection, self.reads = s.collection, documents.reads
        self._is_copied = bool(documents.parsed)
        if self._is_copied:
            self.collection = self.home / "collection"

    def step(self, name: str, job: partial | Command, makes: Sequence[str], **options: Any) -> Step:
        if not self._prefix:
            return Step(name, job, makes=makes, **options)
        makes = [f"{self._prefix}/{path}" for path in makes]
        return Step(f"{self._prefix}-{name}", job, makes=makes, **options)

    # What the language has to tune on is known once its collection has been written.
    @property
    def is_judged(self) -> bool:
        return has_tuning_judgements(self.collection)

    @property
    def log(self) -> Path | None:
        return self._file(collections.LOG, self.language.log)

    @property
    def clicks(self) -> Path | None:
        return self._file(collections.CLICKS, self.language.clicks)

    @property
    def gathers(self) -> bool:
        """Judgements alone need no gathering."""
        return bool(self.log or self.clicks or not self.is_judged)

    def glossary(self) -> Iterator[Step]:
        """Only the last steps use it, which is too late to hear of a fault."""
        if path := self.language.glossary:
            job = partial(count_rules, path, **self._languages)
            yield self._step("glossary", job, [], reads=[path])

    def sources(self) -> list[Step]:
        """The last of them makes the untuned translator."""
        own, before = self.language, [self._documents.index, *self._dictionary()]
        job = partial(write_translator, self._index, out=self.home / "sources", query_lang=own.tag)
        job, reads = partial(job, **self._mixture()), given(*own.parallel, *own.memory)
        return [*before, self._step("sources", job, ["sources"], after=before, reads=reads)]

    def data(self, languages: Sequence["LanguageSteps"]) -> Generator[Step, None, Step]:
        """Returns the last one, which prepares the data for tuning."""
        s, own, index = self._settings, self.language, self._documents.index
        copy = [(yield from self._copy(languages))] if self._is_copied else []
        idle = [name for name in ("teacher", "retrieved", "passages") if getattr(s, name)]
        if idle and not self.gathers and not self._prefix:
            raise InputError(f"--{idle[0]} has nothing to judge. Give unjudged queries with --log.")
        translates = own.is_mixed() or not own.candidates
        queries, before = self._queries(copy), [index]
        if translates:
            before.append(self._lattices(queries))
        if self.gathers:
            before.append(self._judge([queries, *before]))
        if self.gathers or translates:
            yield queries
        yield from (index, *self._dictionary(), *before)
        yield (prepare := self._prepare([*copy, *before]))
        return prepare

    def _file(self, name: str, own: Sequence[Path]) -> Path | None:
        """The one in the copy of the collection, or without a copy the user's."""
        return next(filter(Path.exists, [self.collection / name] if self._is_copied else own), None)

    def _copy(self, languages: Sequence["LanguageSteps"]) -> Generator[Step, None, Step]:
        s, own, before = self._settings, self.language, [*self._documents.parsed]
        shared = [path for path in (*s.log, *s.clicks) if not split_code(path)[0]]
        is_mixed_up = self._prefix and (shared or find_queries(s.collection))
        for make in (voters := languages if is_mixed_up else []):
            yield from (sources := make.sources())
            before.append(sources[-1])
        job = partial(
            collections.write_language_collection,
            s.collection,
            out=self.collection,
            documents=self._documents.path,
            language=own.code,
            logs=own.log,
            clicks=own.clicks,
            shared=shared,
            translators=[make.home / "sources" for make in voters],
            index=self._index if voters else None,
        )
        reads = given(s.collection, *own.log, *own.clicks)
        yield (copy := self._step("collection", job, ["collection"], after=before, reads=reads))
        return copy

    def _dictionary(self) -> list[Step]:
        """The documents may tell a small one's direction. A large one outlasts their changes."""
        if not (paths := self.language.dictionary):
            return []
        job = partial(write_dictionary, paths, out=self.home / "dictionary", index=self._index)
        job = partial(job, **self._languages)
        is_large = all(path.stat().st_size > _LARGE_DICTIONARY_BYTES for path in paths)
        after = [] if is_large else [self._documents.index]
        return [self._step("dictionary", job, ["dictionary"], after=after, reads=paths)]

    def _mixture(self) -> dict[str, Any]:
        own = self.language
        table = [self.home / "dictionary"] if own.dictionary else []
        texts = {"parallel": own.parallel, "memories": own.memory}
        return texts | {"dictionaries": table, "encoder": own.encoder}

    def _queries(self, after: Sequence[Step]) -> Step:
        log, clicks = self.log, self.clicks
        lang = self.language.code if clicks else None
        gather = partial(gather_queries, log=log, clicks=clicks, lang=lang)
        write = gather if self.gathers else write_queries
        job = partial(write, self.collection, out=self.home / "queries")
        reads = [] if self._is_copied else given(self.collection, log, clicks)
        # Version 1 split test judgements for tuning, if there were no other labels.
        is_changed = self.gathers and has_judgements(self.collection) and not (log or clicks)
        version = 2 if is_changed else 1
        return self._step("queries", job, ["queries"], after=after, reads=reads, version=version)

    def _lattices(self, queries: Step) -> Step:
        own, home = self.language, self.home
        job = partial(write_lattices, home / "queries", out=home / "candidates", **self._languages)
        step = partial(self._step, "lattices", makes=["candidates"])
        if not own.is_mixed():
            job = partial(job, parallel=own.parallel, mix=False)
            reading = ReadOptions(self._settings.reading.encoding)
            return step(job, after=[queries], reads=given(*own.parallel), reading=reading)
        job = partial(job, mix=True, candidates=own.candidates, index=self._index)
        job = partial(job, **self._mixture(), **(self._decoder if own.candidates else {}))
        after = [queries, self._documents.index, *self._dictionary()]
        reads = given(*own.parallel, *own.memory, own.candidates, *_weight_files(own.weights))
        return step(job, after=after, reads=reads, version=self.version)

    def _judge(self, after: Sequence[Step]) -> Step:
        """RUN/vectors is no result, so it outlasts a change of the input."""
        s, (translations, reads) = self._settings, self._translations()
        job = partial(
            judge_queries,
            self.home / "queries",
            out=self.home / "labels",
            documents=self.collection,
            teacher=s.teacher or self.language.encoder,
            vectors=self._documents.run / "vectors" if self._prefix else None,
            retrieved=s.retrieved,
            max_passages=s.passages or _PASSAGES,
            **self._documents.analysis | translations,
        )
        # Version 1 cut passages by bytes, and made no queries beside a log.
        return self._step("judge", job, ["labels"], after=after, reads=reads, version=2)

    def _prepare(self, after: Sequence[Step]) -> Step:
        s, (translations, reads) = self._settings, self._translations()
        job = partial(
            prepare_data,
            self.collection,
            out=self.home / "data",
            labels=self.home / "labels" if self.gathers else None,
            no_pairs=s.no_pairs,
            no_grow=s.no_grow,
            **self._languages | self._documents.indexing | translations,
        )
        return self._step("prepare", job, ["data"], after=after, reads=reads, version=self.version)

    def _translations(self) -> tuple[dict[str, Any], list[Path]]:
        """The options with which a step searches with the translations, and the files it reads."""
        s, own = self._settings, self.language
        outside = None if own.is_mixed() else own.candidates
        options = {"candidates": outside or self.home / "candidates", "index": self._index}
        # A mixture has read the user's candidates already, and its own need no description.
        plain = {"weights": (), "format": None, "plf_probabilities": False}
        decoder = plain if own.is_mixed() and (own.candidates or self._prefix) else self._decoder
        reads = given(*self.reads, s.stopwords, *_weight_files(own.weights), outside)
        return options | decoder | {"drop_self_matches": s.drop_self_matches}, reads


def _require_apart_from_pages(settings: SearchSettings) -> None:
    """A query log among the pages would become a document, for every visitor to read."""
    if not (folder := find_corpus(settings.collection)).is_dir():
        return
    inputs = {path.resolve() for path in settings.inputs()}
    for page in document_files(folder):
        if Path(os.path.realpath(page)) in inputs:  # `resolve` raises on a loop of links
            raise InputError(
                f"{page} is an option's file, but it would be searched and shown as a page. "
                f"Move it out of {folder}."
            )


def _weight_files(weights: Sequence[Path]) -> Iterator[Path]:
    """Each of them, and the further files of weights that a moses.ini names."""
    for path in filter(Path.is_file, weights):
        with xopen(path, "rb", threads=0) as stream:
            lines = os.fsdecode(stream.read().replace(b"\0", b"")).splitlines()  # UTF-16 has zeros
        section = itertools.dropwhile(lambda line: not line.startswith("[weight-file]"), lines)
        names = itertools.takewhile(lambda line: not line.startswith("["), list(section)[1:])
        yield from (path, *filter(Path.is_file, (path.parent / name for name in names)))
