"""A recipe's own copies of a collection: with its pages parsed, or with one language's queries."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from mlcl_plugins.clir.labels.clicks import read_clicks
from mlcl_plugins.clir.labels.gathering import of_known_documents
from mlcl_plugins.clir.labels.logs import read_log
from mlcl_plugins.clir.search.collection import (
    Qrels,
    find_corpus,
    find_queries,
    has_judgements,
    read_documents,
    read_judged,
    write_qrels,
)
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.serving.languages import Languages, untuned_model
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.files.errors import InputError, excerpt, note, warn
from mlcl_plugins.files.writing import protect_inputs, whole_folder, write_lines
from mlcl_plugins.text.languages import language_code

CORPUS, LOG, CLICKS = "corpus.jsonl", "log.jsonl", "clicks.jsonl"

_KIND = "a collection's copy"
_FEWEST_JUDGED = 5  # queries of a language, to tune on


def write_documents(collection: Path, out: Path) -> None:
    """OUT/corpus.jsonl has the documents, so that later steps need not parse their files again."""
    protect_inputs([out], [collection])
    corpus, seen = find_corpus(collection), set()
    with (
        whole_folder(out, kind=_KIND, version=1) as (folder, _),
        open(folder / CORPUS, "w", encoding="utf-8", errors="replace") as stream,
    ):
        for place, key, title, text, fields in read_documents(corpus, fields=True):
            if key in seen:
                raise InputError(f"{place}: the id {excerpt(key)} is taken. Give each its own.")
            seen.add(key)
            record = {"id": key, "title": title, "text": text, "fields": fields}
            stream.write(json.dumps(record, ensure_ascii=False) + "\n")
        if not seen:
            raise InputError(f"{corpus} has no document that can be read. Give some.")


def write_language_collection(
    collection: Path,
    out: Path,
    *,
    documents: Path,
    language: str,
    logs: Sequence[Path],
    clicks: Sequence[Path],
    shared: Sequence[Path],
    index: Path | None,
    translators: Sequence[Path],
) -> None:
    """The parsed `documents`, with the queries that are in `language`, and its LOG and CLICKS.

    The collection's own queries, and the logs and clicks that are `shared`, may be in any of the
    `translators`' languages, which tell them apart. Without translators there is only one.
    """
    protect_inputs([out], [collection, *logs, *clicks, documents, index, *translators])
    detect = _detector(translators, index) if index else lambda text: language
    found: Counter[str] = Counter()
    clicked: list[dict[str, object]] = []

    def is_own(text: str, path: Path | None = None, stated: str = "") -> bool:
        if (code := language_code(stated or "und")) == "und":
            code = language if path and path not in shared else detect(text)
        found[code] += 1
        return code == language or language == "und"

    with whole_folder(out, kind=_KIND, version=1) as (folder, _):
        shutil.copyfile(documents / CORPUS, folder / CORPUS)
        if has_judgements(collection):
            texts, splits = read_judged(collection)
            _write_judged(folder, {q: text for q, text in texts.items() if is_own(text)}, splits)
        elif own := find_queries(collection):
            rows = (_logged(key, text) for key, text in read_log(own) if is_own(text))
            _write_rows(folder / "queries.jsonl", rows)
        logged = (row for path in logs for row in read_log(path) if is_own(row[1], path))
        _write_rows(folder / LOG, (_logged(key, text) for key, text in logged))
        for path in clicks:  # checked as a whole, since one language may have only stray ones
            known = {record.id for record in read_documents(folder / CORPUS, quiet=True)}
            valid = of_known_documents(list(read_clicks(path)), known)
            clicked += [click.row() for click in valid if is_own(click.query, path, click.lang)]
        _write_rows(folder / CLICKS, clicked)
    if found.keys() - {language} and language != "und":
        note(f"{found[language]:,} of {found.total():,} queries and clicks are in {language}.")


def _detector(translators: Sequence[Path], index: Path) -> Callable[[str], str]:
    indexed, mixtures = Index(index), map(Mixture.load, translators)
    return Languages([(untuned_model(own, indexed), own) for own in mixtures], indexed).detect


def _write_judged(folder: Path, texts: Mapping[str, str], splits: Mapping[str, Qrels]) -> None:
    kept: dict[str, Qrels] = defaultdict(dict)
    for name, qrels in splits.items():
        for query in filter(texts.__contains__, qrels):
            kept[name][query] = qrels[query]
    tuning = [name for name in kept if name != "test"]
    if 0 < (count := sum(len(kept[name]) for name in tuning)) < _FEWEST_JUDGED:
        warn(f"{count} judged queries are too few to tune on. It takes {_FEWEST_JUDGED}.")
        texts = {q: text for q, text in texts.items() if all(q not in kept[n] for n in tuning)}
        kept = {name: qrels for name, qrels in kept.items() if name not in tuning}
    _write_rows(folder / "queries.jsonl", (_logged(key, text) for key, text in texts.items()))
    for name, qrels in kept.items():
        (folder / "qrels").mkdir(exist_ok=True)
        write_qrels(folder / "qrels" / f"{'qrels' if name == 'all' else name}.trec", qrels)


def _logged(key: str | None, text: str) -> dict[str, object]:
    return {"id": key, "text": text} if key else {"text": text}


def _write_rows(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Without rows there is no file."""
    if lines := [json.dumps(row, ensure_ascii=False) for row in rows]:
        write_lines(path, lines)
