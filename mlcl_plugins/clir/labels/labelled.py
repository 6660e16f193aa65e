"""Queries in splits, with who judged each. `gather` and `judge` store them for `prepare`."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from mlcl_plugins.clir.forest.store import load_values, save_values
from mlcl_plugins.clir.search.collection import SPLITS, Qrels, write_qrels
from mlcl_plugins.files.errors import InputError

# Who judged a query, the most trusted first. Clicks and judgements are people's.
GIVEN, CLICKS, TEACHER, MADE = "judgements", "clicks", "teacher", "made"

LABELS = "labels.json"


@dataclass
class LabelledQueries:
    """A query that is still to be judged, or is only to be searched, has no grades."""

    texts: dict[str, str] = field(default_factory=dict)
    splits: dict[str, Qrels] = field(default_factory=lambda: {split: {} for split in SPLITS})
    origins: dict[str, str] = field(default_factory=dict)
    # The listwise loss's targets, by query and document, where they are finer than the grades.
    weights: dict[str, dict[str, float]] = field(default_factory=dict)
    teacher: str | None = None

    @classmethod
    def load(cls, folder: Path, *, made_by: str) -> "LabelledQueries":
        if not (folder / LABELS).is_file():
            raise InputError(f"{folder} has no {LABELS}. Make the folder with `{made_by}`.")
        return cls(**load_values(folder / LABELS))

    def save(self, folder: Path) -> None:
        save_values(folder / LABELS, vars(self))
        for split, qrels in self.splits.items():
            write_qrels(folder / f"{split}.qrels", qrels)

    def judged_by(self, origin: str, split: str) -> list[str]:
        return [query for query in self.splits[split] if self.origins.get(query) == origin]

    def counts(self) -> dict[str, dict[str, int]]:
        """How many queries of each split have labels of each origin."""
        return {
            split: Counter(self.origins[query] for query in qrels if query in self.origins)
            for split, qrels in self.splits.items()
            if qrels
        }


def made_id(digest: str) -> str:
    return f"{MADE}-{digest[:12]}"


def is_made(query: str) -> bool:
    """By its id, since prepared data counts the origins of its queries and does not list them."""
    return bool(re.fullmatch(f"{MADE}-[0-9a-f]{{12}}", query))


def read_finished_labels(folder: Path) -> LabelledQueries:
    labelled = LabelledQueries.load(folder, made_by="mlcl clir judge")
    if not (labelled.splits["train"] and all(labelled.splits["train"].values())):
        raise InputError(f"{folder} has queries still to be judged. Run `mlcl clir judge` on it.")
    return labelled
