"""The folder of queries that a translator reads: a split's sentences, their ids and judgements."""

import html
import re
from pathlib import Path

from mlcl_plugins.clir.labels.gathering import gather
from mlcl_plugins.clir.labels.labelled import CLICKS, GIVEN, LABELS, TEACHER
from mlcl_plugins.clir.search.collection import (
    SPLITS,
    Collection,
    Qrels,
    as_sentences,
    find_corpus,
    has_tuning_judgements,
    read_collection,
    read_queries,
    read_sentences,
    read_texts,
    write_qrels,
    write_sentences,
)
from mlcl_plugins.files.errors import InputError, excerpt, note
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import protect_inputs, require_own_folder, whole_folder, write_json

QUERIES_KIND, CANDIDATES_KIND = "queries to translate", "candidate translations"

_DOCUMENTS = "documents.json"
_ORIGINS = {GIVEN: "judged queries", CLICKS: "with clicks", TEACHER: "for the teacher to judge"}


def write_queries(collection: Path, out: Path) -> None:
    """`collection` is a folder, or a table of new queries, which count as the test split."""
    if collection.is_dir() and not has_tuning_judgements(collection):
        gather_queries(collection, out)
        return
    protect_inputs([out], [collection])
    require_own_folder(out, kind=QUERIES_KIND)
    texts, splits = _texts_and_splits(collection)
    with whole_folder(out, kind=QUERIES_KIND, version=1) as (folder, _):
        _write_splits(texts, splits, folder, old=out)
        if collection.is_dir():
            write_json(folder / _DOCUMENTS, str(find_corpus(collection).resolve()))


def gather_queries(
    collection: Path,
    out: Path,
    *,
    log: Path | None = None,
    clicks: Path | None = None,
    lang: str | None = None,
) -> None:
    """`collection` is a folder, or a table of documents. `lang` is that of the queries."""
    protect_inputs([out], [collection, log, clicks])
    require_own_folder(out, kind=QUERIES_KIND)
    labelled = gather(collection, log=log, clicks=clicks, lang=lang)
    splits = {name: own for name, own in labelled.splits.items() if own}
    with whole_folder(out, kind=QUERIES_KIND, version=1) as (folder, _):
        _write_splits(labelled.texts, splits, folder, old=out)
        labelled.save(folder)
        write_json(folder / _DOCUMENTS, str(find_corpus(collection).resolve()))
    for split, counts in labelled.counts().items():
        if counts:
            note(f"{split}: " + ", ".join(f"{n:,} {_ORIGINS[name]}" for name, n in counts.items()))


def _write_splits(texts: dict[str, str], splits: dict[str, Qrels], new: Path, *, old: Path) -> None:
    """The sentences that the user has translated in the `old` folder stay as they are there."""
    for split, qrels in splits.items():
        ids, sentences = as_sentences({key: texts[key] for key in qrels})
        if not _is_translated(old, split, ids, sentences):
            write_sentences(new, split, ids, sentences)
        write_qrels(new / f"{split}.qrels", qrels)


def documents_of(folder: Path) -> Path:
    """The documents of the collection whose queries are in the folder."""
    if (folder / _DOCUMENTS).is_file() and (path := Path(read_json(folder / _DOCUMENTS))).exists():
        return path
    raise InputError(f"{folder} does not say where the documents are. Give them with --documents.")


def splits_to_translate(folder: Path) -> dict[str, tuple[list[str], list[str]]]:
    """For each split in the folder, the query of each sentence, and the sentences."""
    splits = {
        split: read_sentences(folder / f"{split}.ids", folder / f"{split}.source")
        for split in SPLITS
        if (folder / f"{split}.source").exists()
    }
    if not splits and not (folder / LABELS).exists():  # documents alone have no queries yet
        raise InputError(f"{folder} has no train.source. Write it with `mlcl clir queries`.")
    return splits


def nothing_relevant(split: str, qrels: Qrels, document: str) -> InputError:
    """`document` is any id of the corpus."""
    relevant = (key for grades in qrels.values() for key in grades if grades[key] >= 1)
    if (example := next(relevant, None)) is None:
        return InputError(
            f"the {split} judgements have no grade from 1, so there is nothing to find. "
            "Give relevant documents a grade of 1 or more."
        )
    return InputError(
        f"the {split} judgements give no document of the corpus a grade from 1: they have ids "
        f"such as {excerpt(example)}, and the corpus {excerpt(document)}. Use the same ids in both."
    )


def _require_relevant_documents(collection: Collection) -> None:
    """Refuse now what `prepare` would, after a translator had been trained and run for nothing."""
    unmet = {
        split: {key for grades in qrels.values() for key in grades if grades[key] >= 1}
        for split, qrels in collection.splits.items()
        if split != "test" and qrels
    }
    document = ""
    for _, document, _ in read_texts(collection.corpus, titles=True):
        unmet = {split: relevant for split, relevant in unmet.items() if document not in relevant}
        if not unmet:
            return
    for split in unmet:
        raise nothing_relevant(split, collection.splits[split], document)


def _texts_and_splits(path: Path) -> tuple[dict[str, str], dict[str, Qrels]]:
    if path.is_file():
        texts = read_queries(path)
        return texts, {"test": {key: {} for key in texts}}
    collection = read_collection(path)
    _require_relevant_documents(collection)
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
