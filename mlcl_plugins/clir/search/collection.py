"""Documents, queries and relevance judgements, from a BEIR folder or its like."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mlcl_plugins.clir.search.fields import Fields, row_fields
from mlcl_plugins.clir.search.pages import page_files, read_page
from mlcl_plugins.files.errors import InputError, describe, excerpt, excerpts, note, warn
from mlcl_plugins.files.folders import ending
from mlcl_plugins.files.options import current_reading
from mlcl_plugins.files.reading import (
    PathLike,
    numbered_lines,
    only_copy,
    parse_number,
    read_lines,
    require_equal_counts,
    without_surrogates,
)
from mlcl_plugins.files.tables import Table, is_binary_table
from mlcl_plugins.files.writing import write_lines
from mlcl_plugins.text.analyser import split_sentences

SPLITS = ("train", "dev", "test")
MAX_ID_BYTES = 512

Qrels = dict[str, dict[str, int]]  # query, document, grade

_ID_NAMES = ("doc_id", "docno", "document_id", "corpus_id", "pid", "query_id", "qid", "topic")
_TEXT_NAMES = ("contents", "content", "body", "passage", "query", "question")
_TEXT_ALIASES = dict.fromkeys(_ID_NAMES, "id") | dict.fromkeys(_TEXT_NAMES, "text")
_QRELS_ALIASES = (
    dict.fromkeys(("query", "qid", "topic"), "query-id")
    | dict.fromkeys(("doc_id", "docno", "document", "document_id", "doc", "pid"), "corpus-id")
    | dict.fromkeys(("relevance", "rel", "grade", "label"), "score")
)
_SUFFIX = r"(\.(jsonl?|ndjson|tsv|csv|txt|trec|qrels|parquet|xls[xmb]?|ods))?(\.(gz|bz2|xz|zst))?"
_CORPUS_NAMES = "corpus|collection|docs|documents"
_MAX_GRADE = 10**9


class Record(NamedTuple):
    """A document as it was read."""

    place: str
    id: str
    title: str
    text: str
    fields: Fields


@dataclass(frozen=True)
class Collection:
    corpus: Path
    queries: dict[str, str]
    splits: dict[str, Qrels]  # test queries may have no judgements


def opaque_id(text: str, place: str) -> str:
    """Ids are strings. A TREC run cannot hold a blank, so everywhere a blank becomes %20."""
    key = "%20".join(text.split())
    if not key or "\0" in key or len(key.encode()) > MAX_ID_BYTES:
        raise InputError(f"{place}: the id {excerpt(text)} is empty or too long. Correct it.")
    return key


def read_texts(
    path: PathLike, *, titles: bool, quiet: bool = False
) -> Iterator[tuple[str, str, str]]:
    """Yield (place, id, text) for documents or queries."""
    for place, key, title, text, _ in read_documents(path, titles=titles, quiet=quiet):
        yield place, key, f"{title}\n{text}" if title else text


def read_documents(
    path: PathLike, *, titles: bool = True, fields: bool = False, quiet: bool = False
) -> Iterator[Record]:
    """From a table or from a folder of pages. A table's `fields` are read only on request."""
    if titles and Path(path).is_dir():
        yield from _read_pages(Path(path), quiet=quiet)
        return
    columns = ("id", "text", "title") if titles else ("id", "text")
    rows = Table(path, columns, required=2, aliases=_TEXT_ALIASES, names_unused=False, quiet=quiet)
    for row in rows:
        place, title, text = f"{path}:{row.line}", row.cells.get("title"), row.cells["text"]
        own = row_fields(row) if fields and not rows.lacks_header else {}
        yield Record(place, opaque_id(row.cells["id"], place), title or "", text, own)


def _read_pages(folder: Path, *, quiet: bool) -> Iterator[Record]:
    drafts = []
    for path in document_files(folder):
        try:
            key = opaque_id(without_surrogates(path.relative_to(folder).as_posix()), str(path))
            if "_drafts" in key.split("/") or (page := read_page(path)).is_draft:
                drafts.append(key)
            else:
                yield Record(str(path), key, without_surrogates(page.title), page.text, page.fields)
        except (InputError, OSError) as error:
            cause = describe(error).removeprefix("error: ")
            if not current_reading().options.skip_bad:
                raise InputError(f"{cause} Or pass over such files with --skip-bad.") from None
            if not quiet:
                warn(f"{cause} The file is passed over.")
    if drafts and not quiet:
        note(f"{folder}: {len(drafts):,} unpublished page(s) are left out: {excerpts(drafts)}.")


def document_files(folder: Path) -> list[Path]:
    """A folder's pages, less any queries and judgements that are among them."""
    pages = page_files(folder)
    if not has_judgements(folder):
        return pages
    queries = find_queries(folder)
    return [p for p in pages if p != queries and not _is_qrels(p.relative_to(folder).parts[0])]


def read_queries(path: PathLike) -> dict[str, str]:
    queries: dict[str, str] = {}
    for place, key, text in read_texts(path, titles=False):
        if queries.setdefault(key, text) != text:
            raise InputError(f"{place}: the id {excerpt(key)} has another text above. Keep one.")
    return queries


def read_qrels(path: PathLike) -> Qrels:
    """TREC's four columns, or a table of query, document and grade."""
    qrels: Qrels = {}
    repeated = 0
    for number, query, document, grade_text in _judgements(path):
        place = f"{path}:{number}"
        grade = parse_number(grade_text, place, what="grade")
        if not grade.is_integer() or abs(grade) > _MAX_GRADE:
            raise InputError(f"{place}: the grade {excerpt(grade_text)} is not whole. Round it.")
        judged = qrels.setdefault(query, {})
        repeated += document in judged
        if judged.setdefault(document, int(grade)) != grade:
            raise InputError(
                f"{place}: {excerpt(document)} has grade {judged[document]} for this query "
                "already. Keep one judgement."
            )
    if not qrels:
        raise InputError(f"{path} holds no judgements. Give rows of query, document and grade.")
    if repeated:
        warn(f"{path}: {repeated:,} judgement(s) are repeated, and count once.")
    return qrels


def write_qrels(path: Path, qrels: Qrels) -> None:
    """In TREC's format. Without any judgement there is no file."""
    lines = [f"{q} 0 {d} {grade}" for q, judged in qrels.items() for d, grade in judged.items()]
    if lines:
        write_lines(path, lines)
    else:
        path.unlink(missing_ok=True)


def find_corpus(path: Path) -> Path:
    """A table of documents itself, the one in a collection's folder, or a folder of pages."""
    if not path.is_dir():
        return path
    if corpus := _corpus_table(path):
        return corpus
    if document_files(path):
        return path
    raise InputError(
        f"{path} has no corpus.jsonl or corpus.tsv, and no Markdown, HTML or text files. Add them."
    )


def _corpus_table(folder: Path) -> Path | None:
    """A page may be called documents.txt, so such a file must start as a table does."""
    table = _find(folder, _CORPUS_NAMES)
    if table and ending(table) == ".txt" and not table.name.lower().startswith("corpus"):
        first = next((line for _, line in numbered_lines(table) if line.strip()), "")
        return table if re.search(r'\t|^[\[{]|^"?\w+"?[,;]\S', first) else None
    return table


def find_queries(path: Path) -> Path | None:
    """Among pages without judgements, topics.txt is one more page."""
    queries = _find(path, "queries|topics")
    is_page = queries and ending(queries) == ".txt" and not has_judgements(path)
    return None if is_page and not _corpus_table(path) else queries


def _is_qrels(name: str) -> bool:
    return name.lower().startswith("qrels")


def has_judgements(path: Path) -> bool:
    """Anything with that name counts, so that a misnamed file is reported and not passed over."""
    named = (each for each in path.glob("*") if _is_qrels(each.name))
    return any(each.is_file() or any(each.iterdir()) for each in named)


def has_tuning_judgements(path: Path) -> bool:
    """Test judgements do not count, since nothing may be trained or chosen on them."""
    return has_judgements(path) and list(_judgement_files(path)) != ["test"]


def _judgement_files(folder: Path) -> dict[str, Path]:
    """Each file under its split's name, or `all`."""
    names = {"train": "train", "dev": "dev|valid|val|validation", "test": "test"}
    files = {split: file for split in SPLITS if (file := _find(folder / "qrels", names[split]))}
    if not files and (single := _find(folder, "qrels") or _find(folder / "qrels", "qrels")):
        return {"all": single}
    return files


def read_judged(folder: Path) -> tuple[dict[str, str], dict[str, Qrels]]:
    """The queries, and each file's judgements under its split's name, or `all`."""
    if not (queries_path := find_queries(folder)):
        raise InputError(f"{folder} has no queries.jsonl or queries.tsv. Add it.")
    queries = read_queries(queries_path)
    if not (files := _judgement_files(folder)):
        raise InputError(f"{folder} has no judgements. Add qrels/train.tsv, or one file qrels.tsv.")
    splits = {name: _known(read_qrels(file), queries, file) for name, file in files.items()}
    return queries, _kept_apart(splits, folder / "qrels")


def read_collection(path: PathLike) -> Collection:
    folder = Path(path)
    if not folder.is_dir():
        raise InputError(f"{path} is not a folder. Give one with corpus, queries and qrels.")
    corpus = find_corpus(folder)
    queries, splits = read_judged(folder)
    splits = _complete(splits, queries, folder)
    judged = {query for qrels in splits.values() for query in qrels}
    unjudged = [query for query in queries if query not in judged]
    if "test" not in splits:
        splits["test"] = {query: {} for query in unjudged}
    elif unjudged:
        count = len(unjudged)
        warn(f"{find_queries(folder)}: {count:,} queries have no judgement, and are left out.")
    return Collection(corpus, queries, splits)


def as_sentences(queries: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The query of each sentence, and the sentences."""
    rows = [(key, sentence) for key, text in queries.items() for sentence in split_sentences(text)]
    return [key for key, _ in rows], [sentence for _, sentence in rows]


def write_sentences(folder: Path, split: str, ids: list[str], sentences: list[str]) -> None:
    write_lines(folder / f"{split}.ids", ids)
    write_lines(folder / f"{split}.source", sentences)


def read_sentences(ids_path: Path, source_path: Path) -> tuple[list[str], list[str]]:
    ids, sentences = read_ids(ids_path), read_lines(source_path)
    while len(sentences) > len(ids) and not sentences[-1].strip():
        sentences.pop()
    require_equal_counts({str(ids_path): len(ids), str(source_path): len(sentences)})
    return ids, sentences


def read_ids(path: PathLike) -> list[str]:
    """The query of each sentence. A query's sentences must be adjacent."""
    lines = list(numbered_lines(path))
    while lines and not lines[-1][1].strip():
        lines.pop()
    ids: list[str] = []
    seen: set[str] = set()
    for number, line in lines:
        key = opaque_id(line, f"{path}:{number}")
        if key in seen and key != ids[-1]:
            raise InputError(
                f"{path}:{number}: query {excerpt(key)} appeared further up. "
                "Keep the sentences of a query together."
            )
        seen.add(key)
        ids.append(key)
    return ids


def read_triples(path: PathLike) -> Iterator[tuple[int, str, str, str]]:
    """A table's line numbers, query ids, document ids and scores."""
    if not Path(path).is_file():  # its first line has been read, to tell its format
        raise InputError(f"{path} is a table in a pipe, which cannot be read twice. Save it first.")
    columns = ("query-id", "corpus-id", "score")
    for row in Table(path, columns, required=3, aliases=_QRELS_ALIASES):
        query, document = (opaque_id(row.cells[c], f"{path}:{row.line}") for c in columns[:2])
        yield row.line, query, document, row.cells["score"]


def _judgements(path: PathLike) -> Iterator[tuple[int, str, str, str]]:
    if is_binary_table(path):
        yield from read_triples(path)
        return
    width = None
    for number, line in numbered_lines(path):
        if not line.strip() or line.startswith("# "):
            continue
        if width is None and not _is_trec_judgement(line):
            yield from read_triples(path)
            return
        fields = line.split()
        width = width or len(fields)
        if len(fields) != width:
            raise InputError(
                f"{path}:{number}: {len(fields)} field(s) where {width} are expected. "
                "Write a judgement as QUERY 0 DOCUMENT GRADE."
            )
        yield number, fields[0], fields[-2], fields[-1]


def _is_trec_judgement(line: str) -> bool:
    fields = line.split()
    if line.lstrip()[0] in '[{"' or not re.fullmatch(r"[-+]?\d+([.,]\d+)?", fields[-1]):
        return False
    if len(fields) == 4:  # and not three columns and a fourth, or an id with a blank
        return line.count("\t") != 2 and bool(re.fullmatch(r"Q?[\d.]{1,4}", fields[1]))
    return len(fields) == 3 and not re.search(r"[\t,;]", line)


def _find(folder: Path, stems: str) -> Path | None:
    pattern = re.compile(f"({stems}){_SUFFIX}", re.IGNORECASE)
    return only_copy(p for p in folder.glob("*") if pattern.fullmatch(p.name) and p.is_file())


def _known(qrels: Qrels, queries: dict[str, str], path: Path) -> Qrels:
    known = {query: judged for query, judged in qrels.items() if query in queries}
    if not known:
        raise InputError(
            f"{path}: no query id, such as {excerpt(next(iter(qrels)))}, is among the queries' "
            f"ids, such as {excerpt(next(iter(queries), ''))}. Use the same ids in both files."
        )
    if len(known) < len(qrels):
        warn(f"{path}: {len(qrels) - len(known):,} judged queries have no text, and are left out.")
    return known


def _kept_apart(splits: dict[str, Qrels], folder: Path) -> dict[str, Qrels]:
    """A query stays only in the last of its splits, so that none is both learned and tested."""
    homes = {query: name for name, qrels in splits.items() for query in qrels}
    apart = {name: {q: own[q] for q in own if homes[q] == name} for name, own in splits.items()}
    if not next(iter(apart.values())):
        warn(f"{folder}: the splits share all their queries, so dev and test results will flatter.")
        return splits
    if shared := sum(map(len, splits.values())) - len(homes):
        note(f"{folder}: {shared:,} queries are left out of a split, since a later one has them.")
    return {name: qrels for name, qrels in apart.items() if qrels}


def _complete(splits: dict[str, Qrels], queries: dict[str, str], folder: Path) -> dict[str, Qrels]:
    """Make the missing splits. Test judgements are never divided."""
    if "train" in splits and "dev" in splits:
        return splits
    source = next(iter(splits))
    if source == "test":
        raise InputError(
            f"{folder} has only test judgements, which are never tuned on. Let recipes/clir.sh or "
            "`mlcl clir judge` make queries to tune on, or rename the file qrels.tsv to split it."
        )
    keeps_test = "test" in splits
    names = ["dev", "train"] if source == "train" or keeps_test else ["dev", "test", "train"]
    made = _divide(splits[source], queries, names)
    if not all(made.values()):
        raise InputError(
            f"{folder}: too few different queries are judged to make {', '.join(names)} sets. "
            "Judge more."
        )
    sizes = ", ".join(f"{len(made[name]):,} {name}" for name in SPLITS if name in made)
    note(f"Split the judged queries by their text: {sizes}.")
    return made | ({"test": splits["test"]} if keeps_test else {})


def _divide(qrels: Qrels, queries: dict[str, str], names: list[str]) -> dict[str, Qrels]:
    """A fifth of the distinct texts for each name but the last, which takes the rest."""
    digests = {query: _digest(queries[query].casefold().split()) for query in qrels}
    distinct = sorted(set(digests.values()))
    share = max(len(distinct) // 5, 1)
    homes = {digest: names[min(k // share, len(names) - 1)] for k, digest in enumerate(distinct)}
    return {name: {q: qrels[q] for q in qrels if homes[digests[q]] == name} for name in names}


def _digest(words: Iterable[str]) -> bytes:
    return hashlib.sha256(" ".join(words).encode()).digest()
