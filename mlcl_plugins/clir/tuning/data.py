"""The folder that `mlcl clir prepare` writes: index, forests and judgements."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.forest.packed import Forest, Names
from mlcl_plugins.clir.forest.store import StoredForests, load_names, load_values
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.embedded import Translator
from mlcl_plugins.clir.translators.mixture.stored import KIND as MIXTURE
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.proxy import Proxy
from mlcl_plugins.clir.tuning.queries import Judgements
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import kind_of, read_manifest
from mlcl_plugins.text.analyser import Analyser

KIND, VERSION = "prepared retrieval data", 3
BATCH_SIZE = 32

_NOT_GROWN = "the prepared data has no grown lexicon. Prepare it without --no-grow."


@dataclass(frozen=True)
class Split:
    """Queries in the order of their forests. A query's sentences are one forest."""

    ids: list[str]
    sentences: list[list[str]]
    judged: list[Judgements]
    has_judgements: bool
    forests: StoredForests
    grown: StoredForests | None

    def __len__(self) -> int:
        return len(self.ids)

    def by_sentence(self) -> tuple[list[str], list[str]]:
        """The query of each sentence, and the sentences."""
        ids = [key for key, own in zip(self.ids, self.sentences, strict=True) for _ in own]
        return ids, [sentence for own in self.sentences for sentence in own]

    def query(self, number: int, *, grown: bool) -> list[Forest]:
        if not grown:
            return [self.forests[number]]
        if self.grown is None:
            raise InputError(_NOT_GROWN)
        return [self.forests[number], self.grown[number]]

    def queries(self, *, grown: bool) -> Iterator[list[Forest]]:
        return (self.query(number, grown=grown) for number in range(len(self)))


def stored_name(split: str) -> str:
    """Collections say dev where fairseq says valid."""
    return "valid" if split == "dev" else split


def read_split(folder: Path, split: str, index: Index, *, drop_self_matches: bool) -> Split:
    stem = folder / stored_name(split)
    ids, sentences, grades = load_values(stem.with_suffix(".json"))
    itself = ids if drop_self_matches else [None] * len(ids)
    judged = [Judgements.of(each, index, key) for each, key in zip(grades, itself, strict=True)]
    if (targets := stem.with_suffix(".targets")).exists():
        weights = load_values(targets)
        judged = [
            each.with_weights(weights[key], index) if key in weights else each
            for key, each in zip(ids, judged, strict=True)
        ]
    return Split(
        ids,
        sentences,
        judged,
        any(grades),
        StoredForests(stem.with_suffix(".forests")),
        StoredForests(grown) if (grown := stem.with_suffix(".grown")).exists() else None,
    )


def load_translator(folder: Path) -> Mixture | Translator | None:
    if not folder.is_dir():
        return None
    return (Mixture if kind_of(folder) == MIXTURE else Translator).load(folder)


class PreparedData:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        about = read_manifest(folder, kind=KIND, version=VERSION, made_by="mlcl clir prepare")
        self.query_analyser = Analyser.from_settings(about["query_analyser"])
        self.proxy = Proxy(**about["proxy"])
        self.sizes: dict[str, int] = about["queries"]
        self.has_translator = (self.folder / "translator").is_dir()
        self.is_mixed = kind_of(self.folder / "translator") == MIXTURE
        self.plf_probabilities: bool = about["plf_probabilities"]
        self.drop_self_matches: bool = about["drop_self_matches"]
        self.linked_pairs: str | None = about.get("linked_pairs")  # see `Pairing.linked_flags`
        self.shared_pairs: bool = about.get("shared_pairs", False)  # see `Pairing.has_shares`
        self.labels: dict[str, dict[str, int]] = about.get("labels", {})  # by split and origin
        self.teacher: str | None = about.get("teacher")
        self.hides_rare_words: bool = about.get("hides_rare_words", not self.labels)

    @functools.cached_property
    def index(self) -> Index:
        return Index(self.folder / "index")

    @functools.cached_property
    def names(self) -> Names:
        return load_names(self.folder / "names.json")

    @functools.cached_property
    def weights(self) -> Weights:
        """The translator's own, before any tuning."""
        return Weights(**load_values(self.folder / "weights.json"))

    def translator(self) -> Mixture | Translator | None:
        return load_translator(self.folder / "translator")

    def grown_lexicon(self) -> str:
        """As JSON."""
        if not (self.folder / "grown.json").exists():
            raise InputError(_NOT_GROWN)
        return (self.folder / "grown.json").read_text(encoding="utf-8")

    def split(self, name: str) -> Split:
        if ("dev" if name == "valid" else name) not in self.sizes:
            raise InputError(f"{self.folder} has no {name} queries. Use {' or '.join(self.sizes)}.")
        return read_split(self.folder, name, self.index, drop_self_matches=self.drop_self_matches)
