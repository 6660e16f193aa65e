"""Which queries a search or an export is for, and where their translations come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlcl_plugins.clir.candidates.reading import beside
from mlcl_plugins.clir.search.collection import as_sentences, read_queries, read_sentences
from mlcl_plugins.clir.tuning.searcher import NamedQueries, Searcher
from mlcl_plugins.files.errors import InputError, excerpts, note, warn

EMPTY_ADVICE = "Give its words in a glossary or a dictionary."


def announce_empty(queries: NamedQueries) -> NamedQueries:
    """The same queries, and after them a warning of those that can find nothing."""
    empty = []
    for key, query in queries:
        if not len(query.terms):
            empty.append(key)
        yield key, query
    if len(empty) == 1:
        warn(f"query {empty[0]} has no translation that a document has. {EMPTY_ADVICE}")
    elif empty:
        warn(
            f"{len(empty):,} queries have no translation that a document has: {excerpts(empty)}. "
            "Give their words in a glossary or a dictionary."
        )


@dataclass(frozen=True, kw_only=True)
class QuerySource:
    """At most one of `split`, `typed` and `queries`, and one of `candidates` and `redecode`."""

    split: str | None = None
    typed: Sequence[str] = ()  # texts, which get the ids 1, 2 and so on
    queries: Path | None = None  # a table of ids and texts
    candidates: Path | None = None
    candidates_format: str | None = None
    redecode: bool = False

    def files(self) -> list[Path | None]:
        """Those that may be read."""
        if not self.candidates:
            return [self.queries]
        named = (beside(self.candidates, suffix) for suffix in (".ids", ".source"))
        return [self.queries, self.candidates, *filter(Path.exists, named)]

    def weighted_queries(self, searcher: Searcher) -> NamedQueries:
        return announce_empty(self._weighted_queries(searcher))

    def _weighted_queries(self, searcher: Searcher) -> NamedQueries:
        if self.queries:
            return self._translate(searcher, *as_sentences(read_queries(self.queries)))
        if self.typed:
            numbered = {str(number): text for number, text in enumerate(self.typed, 1)}
            return self._translate(searcher, *as_sentences(numbered))
        if self.candidates and not self.split and beside(self.candidates, ".ids").exists():
            ids_path = beside(self.candidates, ".ids")
            ids, sentences = read_sentences(ids_path, beside(self.candidates, ".source"))
            return self._translate(searcher, ids, sentences, origin=str(ids_path))
        return self._stored_split(searcher)

    def _stored_split(self, searcher: Searcher) -> NamedQueries:
        data = searcher.data
        name = self.split or ("test" if "test" in data.sizes else "dev")
        if self.candidates and not self.split:
            absent = beside(self.candidates, ".ids")
            note(f"{absent} is absent, so these count as the {name} split's.")
        stored = data.split(name)
        won_by_redecoding = searcher.model.redecode and data.has_translator
        if not (self.candidates or self.redecode or won_by_redecoding):
            return searcher.rescore(stored)
        if self.redecode and not data.has_translator:
            raise InputError(
                f"{data.folder} has no embedded translator. Export the weights to your decoder, "
                "and give its new output with --candidates."
            )
        return self._translate(searcher, *stored.by_sentence())

    def _translate(
        self,
        searcher: Searcher,
        ids: list[str],
        sentences: list[str],
        origin: str = "the list of sentences",
    ) -> NamedQueries:
        if not self.candidates:
            return searcher.redecode(ids, sentences)
        return searcher.from_file(
            ids, sentences, self.candidates, format=self.candidates_format, origin=origin
        )
