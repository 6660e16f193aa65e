"""Judged, clicked and logged queries in one set of splits, each text under its best labels."""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from mlcl_plugins.clir.labels.clicks import (
    Click,
    click_grades,
    click_weights,
    evidence_of,
    read_clicks,
)
from mlcl_plugins.clir.labels.labelled import CLICKS, GIVEN, TEACHER, LabelledQueries
from mlcl_plugins.clir.labels.logs import read_log
from mlcl_plugins.clir.search.collection import (
    Qrels,
    find_corpus,
    find_queries,
    has_judgements,
    read_judged,
    read_texts,
)
from mlcl_plugins.files.errors import InputError, excerpt, note, warn
from mlcl_plugins.text.languages import language_code

MAX_QUERIES = 20_000  # of clicks, and of a log: the commonest

_FEWEST = 5  # queries to tune on
_ENOUGH = 100  # queries of one origin, for it to supply dev and test before a less trusted one
_MAX_HELD_OUT = 500


def gather(
    collection: Path,
    *,
    log: Path | None = None,
    clicks: Path | None = None,
    lang: str | None = None,
) -> LabelledQueries:
    """The queries of a collection without judgements are a log. With too few, train is empty."""
    gathering = _Gathering()
    documents = {key for _, key, _ in read_texts(find_corpus(collection), titles=True)}
    logs = [log] if log else []
    if has_judgements(collection):
        gathering.add_judged(*read_judged(collection))
    elif own := find_queries(collection):
        logs.insert(0, own)
    if clicks:
        gathering.add_clicks(of_known_documents(_in_language(clicks, lang), documents))
    gathering.add_log([query for path in logs for query in read_log(path)])
    return gathering.divide()


def digest(text: str) -> str:
    """The same for texts that differ in case, blanks or Unicode form."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return hashlib.sha256(plain.encode()).hexdigest()


def _in_language(path: Path, lang: str | None) -> list[Click]:
    clicks = list(read_clicks(path))
    own = [c for c in clicks if lang in (None, "und") or language_code(c.lang) in ("", "und", lang)]
    if len(own) < len(clicks):
        note(f"{path}: {len(clicks) - len(own):,} row(s) in other languages are left out.")
    return own


def of_known_documents(clicks: list[Click], documents: set[str]) -> list[Click]:
    strays = [click for click in clicks if click.document not in documents]
    if strays:
        fault = f"{strays[0].place}: no document has the id {excerpt(strays[0].document)}"
        if len(strays) == len(clicks):
            raise InputError(
                f"{fault}, nor any other that was clicked. The documents have ids such as "
                f"{excerpt(min(documents, default=''))}. Use the same ids in both."
            )
        warn(f"{fault}. The {len(strays):,} row(s) like it are left out.")
    return [click for click in clicks if click.document in documents]


class _Gathering:
    """Add the most trusted labels first. A text that is there already is passed over."""

    def __init__(self) -> None:
        self._found = LabelledQueries()
        self._pools: dict[str, Qrels] = defaultdict(dict)  # by origin, those without a split
        self._unjudged: Qrels = {}  # the collection's own, which are only searched
        self._seen: set[str] = set()

    def add_judged(self, texts: dict[str, str], splits: dict[str, Qrels]) -> None:
        self._found.texts |= texts
        for name, qrels in splits.items():
            home = self._found.splits[name] if name in ("dev", "test") else self._pools[GIVEN]
            home.update(qrels)
            self._found.origins |= dict.fromkeys(qrels, GIVEN)
            self._seen.update(digest(texts[query]) for query in qrels)
        self._unjudged = {query: {} for query in texts if query not in self._found.origins}

    def add_clicks(self, clicks: list[Click]) -> None:
        by_text = defaultdict(list)
        for click in clicks:
            by_text[digest(click.query)].append(click)
        evidence = {text: evidence_of(own) for text, own in by_text.items()}
        for text in self._commonest({t: sum(own.values()) for t, own in evidence.items()}):
            query = self._add(None, by_text[text][0].query, CLICKS, click_grades(evidence[text]))
            self._found.weights[query] = click_weights(evidence[text])

    def add_log(self, queries: list[tuple[str | None, str]]) -> None:
        digests = [digest(text) for _, text in queries]
        first = dict(zip(reversed(digests), reversed(queries), strict=True))
        for text in self._commonest(Counter(digests)):
            self._add(*first[text], TEACHER, {})

    def divide(self) -> LabelledQueries:
        splits, pools = self._found.splits, list(self._pools.values())
        pooled = {query: grades for pool in pools for query, grades in pool.items()}
        if len(pooled) < _FEWEST and not (pooled and splits["dev"]):
            return self._too_few(pooled)
        # Dev and test each have labels of one origin, so that a figure means one thing.
        source = next((pool for pool in pools if len(pool) >= _ENOUGH), max(pools, key=len))
        if not splits["test"]:
            splits["test"] = self._unjudged
        texts = {query: digest(self._found.texts[query]) for query in source}
        distinct = sorted(set(texts.values()))
        share = min(max(len(distinct) // 5, 1), _MAX_HELD_OUT)
        wanted = ("dev", "test") if len(distinct) >= _FEWEST else ("dev",)
        for place, name in enumerate([name for name in wanted if not splits[name]]):
            held = set(distinct[place * share : (place + 1) * share])
            splits[name] = {query: pooled.pop(query) for query in source if texts[query] in held}
        splits["train"] = pooled
        return self._found

    def _too_few(self, pooled: Qrels) -> LabelledQueries:
        """They are searched, if no test queries are there to be."""
        if pooled:
            warn(f"{len(pooled)} queries are too few to tune on. It takes {_FEWEST}.")
        if not (test := self._found.splits["test"]):
            test.update(self._unjudged | {query: {} for query in pooled})
        for query in pooled:
            del self._found.origins[query]
        return self._found

    def _commonest(self, counts: Mapping[str, float]) -> list[str]:
        new = [text for text in counts if text not in self._seen]
        if len(new) > MAX_QUERIES:
            note(f"Of {len(new):,} different queries, the {MAX_QUERIES:,} commonest are used.")
            new = sorted(new, key=lambda text: (-counts[text], text))[:MAX_QUERIES]
        self._seen.update(new)
        return new

    def _add(self, query: str | None, text: str, origin: str, grades: dict[str, int]) -> str:
        if not query or query in self._found.texts:
            query = f"q-{digest(text)[:12]}"
        self._found.texts[query], self._found.origins[query] = text, origin
        self._pools[origin][query] = grades
        return query
