"""Say before any training that the input cannot be learned from."""

from collections.abc import Iterable

import numpy as np

from mlcl_plugins.clir.search.collection import Qrels
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.tuning.data import Split
from mlcl_plugins.clir.tuning.queries import Batch, Judgements
from mlcl_plugins.files.errors import InputError, note, warn
from mlcl_plugins.workflows.clir.data.queries import nothing_relevant


def check_judgements(split: str, qrels: Qrels, judged: dict[str, Judgements], index: Index) -> None:
    if split == "test" and not any(qrels.values()):
        return
    found = sum(len(each.relevant) for each in judged.values())
    wanted = sum(len(each.all_grades) for each in judged.values())
    if not found:
        raise nothing_relevant(split, qrels, index.ids([0])[0])
    if found < wanted:
        warn(
            f"{wanted - found:,} relevant {split} documents are not in the corpus: all are missed."
        )
    if hopeless := sum(not len(each.relevant) for each in judged.values()):
        warn(f"{hopeless:,} {split} queries have no relevant document in the corpus, and score 0.")


def check_self_matches(split: str, qrels: Qrels, index: Index) -> None:
    if not any(
        len(Judgements.of(grades, index, query).relevant) for query, grades in qrels.items()
    ):
        raise InputError(
            f"each {split} query's only relevant document has the query's own id, so nothing is "
            "left to find. Leave out --drop-self-matches."
        )


def check_candidates(train: Split, batches: Iterable[Batch]) -> None:
    """Only warnings, since the data can still be searched, and a lexicon can be grown from it."""
    relevant = (each.relevant for each in train.judged)
    matches = (batch.matches([next(relevant) for _ in range(len(batch))]) for batch in batches)
    if not any(len(found.slots) for found in matches):
        warn(
            "no translation of a train query has a word of its relevant documents, so tuning "
            "cannot improve them. Check that they are in the documents' language, and in order."
        )
    elif all(np.diff(forest.edge_start).max() <= 1 for forest in train.forests):
        note("Each train query has one translation, so only the listwise loss can learn.")
