"""Label the gathered queries that nobody judged, and make queries where people judged none."""

import functools
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.candidates.reading import write_packed
from mlcl_plugins.clir.forest.packed import Names
from mlcl_plugins.clir.labels.gathering import digest
from mlcl_plugins.clir.labels.labelled import MADE, TEACHER, LabelledQueries, made_id
from mlcl_plugins.clir.labels.made import make_queries
from mlcl_plugins.clir.labels.teacher import cosines, passages, soft_labels
from mlcl_plugins.clir.labels.vectors import VectorStore, text_key
from mlcl_plugins.clir.search.collection import (
    SPLITS,
    as_sentences,
    find_corpus,
    read_texts,
    write_sentences,
)
from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.clir.translators.mixture import stored
from mlcl_plugins.clir.translators.mixture.decoder import MixtureDecoder
from mlcl_plugins.clir.translators.mixture.neighbours import DEFAULT_ENCODER
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.writing import kind_of, protect_inputs, whole_folder
from mlcl_plugins.text.encoder import SentenceEncoder
from mlcl_plugins.workflows.clir.data.candidates import CandidateFolder
from mlcl_plugins.workflows.clir.data.documents import write_index
from mlcl_plugins.workflows.clir.data.queries import documents_of

_KIND = "labelled queries"
_MADE_QUERIES = 4000
_MAX_MADE_DEV = 500
_BESIDE_OTHERS = 0.5  # the weight of a query that the teacher judged, where any other has 1


def judge_queries(
    queries: Path,
    candidates: Path,
    out: Path,
    *,
    documents: Path | None = None,
    index: Path | None = None,
    teacher: str | None = None,
    vectors: Path | None = None,
    retrieved: int | None = None,
    max_passages: int,
    weights: Sequence[Path] = (),
    format: str | None = None,
    plf_probabilities: bool = False,
    doc_lang: str,
    pretokenized: bool,
    drop_self_matches: bool = False,
) -> None:
    """`vectors` outlasts `out`, so that a rerun encodes only what is new.

    `index` is that of the documents, if they have one already.
    """
    vectors = vectors or out.resolve().with_name("vectors")
    protect_inputs([out, vectors], [queries, candidates, documents, index, *weights])
    labelled = LabelledQueries.load(queries, made_by="mlcl clir gather")
    corpus = find_corpus(documents or documents_of(queries))
    with whole_folder(out, kind=_KIND, version=1) as (folder, _):
        if not labelled.splits["train"] or _takes_made_queries(labelled, candidates):
            _add_made_queries(labelled, corpus, candidates / "translator", folder)
        if any(labelled.judged_by(TEACHER, split) for split in SPLITS):
            labelled.teacher = teacher or DEFAULT_ENCODER
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                if not index:
                    index = Path(scratch, "index")
                    is_mixed = kind_of(candidates / "translator") == stored.KIND
                    write_index(
                        corpus,
                        index,
                        doc_lang=doc_lang,
                        pretokenized=pretokenized,
                        structured=is_mixed,
                    )
                indexed = Index(index)
                translations = CandidateFolder.open(candidates, weights, format, plf_probabilities)
                untuned = _untuned_queries(labelled, translations, indexed)
                dense = _Dense(labelled.teacher, vectors, corpus, max_passages)
                _teach(labelled, untuned, dense, indexed, retrieved, drop_self_matches)
        labelled.save(folder)


def _takes_made_queries(labelled: LabelledQueries, candidates: Path) -> bool:
    """A teacher may know less than the sources do, so its labels do not tune alone."""
    translator = candidates / "translator"
    can_make = kind_of(translator) == stored.KIND and not stored.Mixture.load(translator).outside
    return can_make and set(labelled.counts()["train"]) == {TEACHER}


class _Dense:
    """The teacher's encoder, which encodes only what is not stored."""

    def __init__(self, name: str, vectors: Path, corpus: Path, max_passages: int) -> None:
        self._name, self._store = name, VectorStore(vectors, name)
        self._corpus, self._max_passages = corpus, max_passages
        self._encoder = SentenceEncoder(name, precision="auto")

    def queries(self, texts: list[str]) -> np.ndarray:
        texts = [" ".join(text.split()) for text in texts]
        keys = [text_key(text, "query") for text in texts]
        self._fill(iter(texts), keys, "query")
        return self._store.vectors(keys)

    def documents(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of the wanted documents' passages, and the document of each."""
        rows = [(number, text_key(text, "passage")) for number, text in self._passages(wanted)]
        keys = [key for _, key in rows]
        self._fill((text for _, text in self._passages(wanted)), keys, "passage")
        return self._store.vectors(keys), np.array([number for number, _ in rows])

    def _passages(self, wanted: np.ndarray) -> Iterator[tuple[int, str]]:
        for number, (_, _, text) in enumerate(read_texts(self._corpus, titles=True, quiet=True)):
            if wanted[number]:
                found = passages(text, self._max_passages, self._encoder.passage_length)
                yield from ((number, passage) for passage in found)

    def _fill(self, texts: Iterator[str], keys: list[str], role: str) -> None:
        if lacking := self._store.lacking(keys):
            note(f"Encoding {lacking:,} of {len(set(keys)):,} {role} texts with {self._name}.")
            encode = functools.partial(self._encoder, role=role)
            self._store.fill(texts, role, encode, lacking=lacking)


def _untuned_queries(
    labelled: LabelledQueries, translations: CandidateFolder, index: Index
) -> dict[str, Query]:
    """The posterior query of each that the teacher is to judge."""
    terms_of = functools.cache(lambda word: index.query(word).terms.tolist())
    queries = {}
    for split in SPLITS:
        ids = labelled.judged_by(TEACHER, split)
        for query, words in zip(
            ids, translations.expected_words(split, ids) if ids else (), strict=True
        ):
            counts: dict[int, float] = defaultdict(float)
            for word, count in words.items():
                for term in terms_of(word):
                    counts[term] += count
            queries[query] = Query(
                np.array(list(counts), np.int32), np.array(list(counts.values()))
            )
    return queries


def _teach(
    labelled: LabelledQueries,
    untuned: dict[str, Query],
    dense: _Dense,
    index: Index,
    retrieved: int | None,
    drop_self_matches: bool,
) -> None:
    vectors, owners = dense.documents(_to_encode(untuned, index, retrieved))
    documents, starts = np.unique(owners, return_index=True)
    encoded = dense.queries([labelled.texts[query] for query in untuned])
    is_alone = set(labelled.counts()["train"]) == {TEACHER}
    homes = {query: qrels for qrels in labelled.splits.values() for query in qrels}
    for query, near in zip(untuned, cosines(encoded, vectors, starts), strict=True):
        allowed = documents != index.find([query])[0] if drop_self_matches else slice(None)
        lexical = index.scores(untuned[query])[documents]
        best, shares = soft_labels(near[allowed], lexical[allowed])
        ids = index.ids(documents[allowed][best])
        homes[query][query] = {ids[0]: 1}
        weights = shares if is_alone else _BESIDE_OTHERS * shares
        labelled.weights[query] = dict(zip(ids, weights.astype(float).round(4), strict=True))
    note(f"{labelled.teacher} judged {len(untuned):,} queries on {len(documents):,} documents.")


def _to_encode(untuned: dict[str, Query], index: Index, retrieved: int | None) -> np.ndarray:
    """(documents,) bool."""
    wanted = np.full(index.size, not retrieved)
    for query in untuned.values() if retrieved else ():
        wanted[index.search(query, retrieved or 0).documents] = True
    if wanted.sum() < 2:
        raise InputError(
            "the teacher has fewer than two documents to choose from. Give more documents or, "
            "with --retrieved, a source that translates the queries."
        )
    return wanted


def _add_made_queries(
    labelled: LabelledQueries, corpus: Path, translator: Path, folder: Path
) -> None:
    """They join train, and dev unless people judged it. Those splits' lattices go into `folder`."""
    if kind_of(translator) != stored.KIND:
        raise InputError(
            "there are no queries to tune on, and only a mixture of sources can make some. Give "
            "queries with --log, or a source such as --dictionary."
        )
    mixture, names = stored.Mixture.load(translator), Names()
    documents = ((key, text) for _, key, text in read_texts(corpus, titles=True, quiet=True))
    by_text: dict[str, dict[str, int]] = {}
    for document, text in make_queries(documents, mixture, _MADE_QUERIES):
        query = made_id(digest(text))
        labelled.texts[query], labelled.origins[query] = text, MADE
        by_text.setdefault(query, {})[document] = 1
    if len(by_text) < 2 and not labelled.splits["train"]:
        raise InputError(f"{corpus} has too little text to make queries from. Give more documents.")
    ids = sorted(by_text)
    has_true_dev = labelled.counts().get("dev", {}).keys() - {TEACHER}
    held_out = 0 if has_true_dev else min(max(len(ids) // 5, 1), _MAX_MADE_DEV)
    decoder = MixtureDecoder(mixture, names)
    for split, own in (("train", ids[held_out:]), ("dev", ids[:held_out])):
        if own:
            labelled.splits[split] |= {query: by_text[query] for query in own}
            rows, sentences = as_sentences({q: labelled.texts[q] for q in labelled.splits[split]})
            write_sentences(folder, split, rows, sentences)
            write_packed(folder / f"{split}.candidates", map(decoder.lattice, sentences), names)
    note(f"No query to tune on has people's labels, so {len(ids):,} were made from the documents.")
