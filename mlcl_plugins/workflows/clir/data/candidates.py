"""A folder of a translator's output, as `mlcl clir prepare` takes it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlcl_plugins.clir.candidates.lists import ReaderContext
from mlcl_plugins.clir.candidates.reading import candidates_in, read_all_candidates
from mlcl_plugins.clir.candidates.weights import Weights, read_weights
from mlcl_plugins.clir.forest.packed import Forest, Names
from mlcl_plugins.clir.search.collection import read_ids
from mlcl_plugins.clir.translators.mixture.outside import expected_words
from mlcl_plugins.clir.translators.mixture.stored import CandidateFormat
from mlcl_plugins.files.errors import InputError, excerpt


@dataclass(frozen=True)
class CandidateFolder:
    folder: Path
    weights: Weights
    format: str | None
    plf_probabilities: bool

    @classmethod
    def open(
        cls, folder: Path, weights: Sequence[Path], format: str | None, plf_probabilities: bool
    ) -> "CandidateFolder":
        """Without `weights`, a file of that name in the folder serves, if there is one."""
        if not weights and (folder / "weights").is_file():
            weights = [folder / "weights"]
        return cls(folder, read_weights(weights), format, plf_probabilities)

    def stored_format(self) -> CandidateFormat:
        """What a mixture keeps, to read this translator's later output."""
        return CandidateFormat(replace(self.weights, origin=""), self.plf_probabilities)

    def path(self, split: str) -> Path:
        return candidates_in(self.folder, split)

    def ids_path(self, split: str) -> Path:
        return self.folder / f"{split}.ids"

    def ids(self, split: str, queries: Collection[str]) -> list[str]:
        """The query of each sentence. Some must be among `queries`."""
        for path in (self.ids_path(split), self.path(split)):
            if not path.exists():
                raise InputError(
                    f"{path} is missing. `mlcl clir queries` writes {split}.ids and {split}.source;"
                    f" put your translator's output for the latter in {split}.candidates."
                )
        ids = read_ids(self.ids_path(split))
        if set(queries).isdisjoint(ids):
            raise InputError(
                f"{self.ids_path(split)}: no id is that of a {split} query, such as "
                f"{excerpt(next(iter(queries)))}. Write the file with `mlcl clir queries`."
            )
        return ids

    def forests(
        self, split: str, names: Names, ids: list[str], sentences: Sequence[str] = ()
    ) -> Iterator[Forest]:
        """One for each of the split's `ids`. Alignments count if the sentences are given."""
        reading = ReaderContext(
            names,
            keep_total=not self.weights.origin,
            plf_probabilities=self.plf_probabilities,
            sources=sentences,
            query_ids=ids,
        )
        path, ids_path = self.path(split), self.ids_path(split)
        return read_all_candidates(path, reading, self.format, ids_path=ids_path)

    def expected_words(self, split: str, queries: list[str]) -> Iterator[Mapping[str, float]]:
        """For each of `queries`. One that is listed for several sentences gets all at the first."""
        ids, names = self.ids(split, queries), Names()
        found = expected_words(self.forests(split, names, ids), names, self.weights)
        by_query: dict[str, Counter] = defaultdict(Counter)
        for query, counts in zip(ids, found, strict=True):
            by_query[query].update(counts)
        self.weights.check(names, self.path(split))
        return (by_query.pop(query, {}) for query in queries)
