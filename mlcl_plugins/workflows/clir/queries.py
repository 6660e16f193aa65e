"""The folder of queries that a translator reads: a split's sentences, their ids and judgements."""

import html
import re
from pathlib import Path

from mlcl_plugins.clir.search.collection import (
    SPLITS,
    Qrels,
    as_sentences,
    read_collection,
    read_queries,
    read_sentences,
    write_qrels,
    write_sentences,
)
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import claim_folder, protect_inputs, require_own_folder

QUERIES_KIND, CANDIDATES_KIND = "queries to translate", "candidate translations"


def write_queries(collection: Path, out: Path) -> None:
    """`collection` is a folder, or a table of new queries, which count as the test split."""
    protect_inputs([out], [collection])
    require_own_folder(out, kind=QUERIES_KIND)
    texts, splits = _texts_and_splits(collection)
    sentences = {
        split: as_sentences({key: texts[key] for key in qrels}) for split, qrels in splits.items()
    }
    untranslated = [split for split in splits if not _is_translated(out, split, *sentences[split])]
    claim_folder(out, kind=QUERIES_KIND)  # never replaced whole: the user adds translations to it
    for split in untranslated:
        write_sentences(out, split, *sentences[split])
    for split, qrels in splits.items():
        write_qrels(out / f"{split}.qrels", qrels)


def splits_to_translate(folder: Path) -> dict[str, tuple[list[str], list[str]]]:
    """For each split in the folder, the query of each sentence, and the sentences."""
    splits = {
        split: read_sentences(folder / f"{split}.ids", folder / f"{split}.source")
        for split in SPLITS
        if (folder / f"{split}.source").exists()
    }
    if not splits:
        raise InputError(f"{folder} has no train.source. Write it with `mlcl clir queries`.")
    return splits


def _texts_and_splits(path: Path) -> tuple[dict[str, str], dict[str, Qrels]]:
    if path.is_file():
        texts = read_queries(path)
        return texts, {"test": {key: {} for key in texts}}
    collection = read_collection(path)
    return collection.queries, {name: qrels for name, qrels in collection.splits.items() if qrels}


def _is_translated(folder: Path, split: str, ids: list[str], sentences: list[str]) -> bool:
    """Whether the folder has candidates for these sentences, which its user may have tokenised."""
    candidates = next(folder.glob(f"{split}.candidates*"), None)
    paths = folder / f"{split}.ids", folder / f"{split}.source"
    if not candidates or not all(map(Path.exists, paths)):
        return False
    old_ids, old_sentences = read_sentences(*paths)
    if old_ids != ids or _letters(old_sentences) != _letters(sentences):
        raise InputError(
            f"{candidates} translates other sentences than the {split} split now has. "
            "Give another --out, or remove that file."
        )
    return True


def _letters(texts: list[str]) -> list[str]:
    return [re.sub(r"\W", "", html.unescape(text)).casefold() for text in texts]
