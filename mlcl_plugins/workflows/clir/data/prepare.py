"""Turn a collection and a translator's candidates into data for tuning."""

import functools
import itertools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.candidates.features import PAIR
from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.forest.packed import Forest, Names, by_query, chain, empty_forest
from mlcl_plugins.clir.forest.programme import edge_scores
from mlcl_plugins.clir.forest.store import StoredForests, save_forests, save_names, save_values
from mlcl_plugins.clir.labels.labelled import MADE, TEACHER, LabelledQueries, read_finished_labels
from mlcl_plugins.clir.labels.privacy import QueryPrivacy
from mlcl_plugins.clir.search.collection import (
    SPLITS,
    Collection,
    Qrels,
    find_corpus,
    read_collection,
    read_sentences,
)
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.clir.translators.mixture.choices import Interpolator
from mlcl_plugins.clir.translators.mixture.stored import KIND as MIXTURE
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.data import (
    BATCH_SIZE,
    KIND,
    VERSION,
    Split,
    load_translator,
    read_split,
    stored_name,
)
from mlcl_plugins.clir.tuning.growth import FOLDS, GROWN_WEIGHTS, GrownLattices, LexiconLearner
from mlcl_plugins.clir.tuning.pairs import Pairing
from mlcl_plugins.clir.tuning.proxy import Proxy, choose_omega, relevance_levels
from mlcl_plugins.clir.tuning.queries import Batch, Batcher, Judgements
from mlcl_plugins.files.errors import note, warn
from mlcl_plugins.files.writing import kind_of, protect_inputs, whole_folder, write_lines
from mlcl_plugins.text.analyser import Analyser, split_sentences
from mlcl_plugins.workflows.clir.data.candidates import CandidateFolder
from mlcl_plugins.workflows.clir.data.checks import (
    check_candidates,
    check_judgements,
    check_self_matches,
)
from mlcl_plugins.workflows.clir.data.documents import write_index
from mlcl_plugins.workflows.clir.data.private_features import (
    MayStore,
    hide_private_features,
    storable,
)


@dataclass(frozen=True, kw_only=True)
class _Settings:
    query_analyser: Analyser
    weights: Weights
    pairs: bool
    grow: bool
    origins: dict[str, str]  # of the queries' labels, where they were gathered
    drop_self_matches: bool
    privacy: QueryPrivacy | None


def prepare_data(
    collection: Path,
    candidates: Path,
    out: Path,
    *,
    query_lang: str,
    doc_lang: str,
    pretokenized: bool,
    stopwords: Path | None,
    no_stopwords: bool,
    bm25_k1: float,
    bm25_b: float,
    weights: Sequence[Path],
    format: str | None,
    plf_probabilities: bool,
    no_pairs: bool,
    no_grow: bool,
    drop_self_matches: bool,
    labels: Path | None = None,
    index: Path | None = None,
) -> None:
    """With `labels`, the collection gives only the documents.

    `index` is theirs, if they have one already. It stands in for the options of `write_index`.
    """
    protect_inputs([out], [collection, candidates, stopwords, labels, index, *weights])
    given = CandidateFolder.open(candidates, weights, format, plf_probabilities)
    labelled = read_finished_labels(labels) if labels else None
    made = {
        s: replace(given, folder=labels)
        for s in SPLITS
        if labels and labelled and labelled.judged_by(MADE, s)
    }
    query_analyser = Analyser(query_lang, pretokenized)
    settings = _Settings(
        query_analyser=query_analyser,
        privacy=QueryPrivacy.of(labelled, query_analyser) if labelled else None,
        weights=given.weights,
        pairs=not no_pairs,
        grow=not (no_grow or (labelled and set(labelled.counts()["train"]) == {MADE})),
        origins=labelled.origins if labelled else {},
        drop_self_matches=drop_self_matches,
    )
    if labelled:
        judged = Collection(find_corpus(collection), labelled.texts, labelled.splits)
    else:
        judged = read_collection(collection)
    splits = {name: judged.splits[name] for name in SPLITS if judged.splits[name]}
    homes = {name: made.get(name, given) for name in splits}
    sentences = {name: _sentences(homes[name], name, judged) for name in splits}
    with whole_folder(out, kind=KIND, version=VERSION) as (folder, manifest):
        if index:
            shutil.copytree(index, folder / "index")
        else:
            write_index(
                collection,
                folder / "index",
                doc_lang=doc_lang,
                pretokenized=pretokenized,
                stopwords=stopwords,
                no_stopwords=no_stopwords,
                bm25_k1=bm25_k1,
                bm25_b=bm25_b,
                structured=kind_of(candidates / "translator") == MIXTURE,
            )
        if (candidates / "translator").is_dir():
            shutil.copytree(candidates / "translator", folder / "translator")
        writer = _Writer(folder, settings)
        for name, qrels in splits.items():
            writer.write_split(name, qrels, homes[name], *sentences[name], judged.queries)
        if labelled:
            manifest |= _save_labels(folder, labelled)
        manifest |= {
            "query_analyser": settings.query_analyser.settings(),
            "proxy": vars(writer.finish(list(splits))),
            "queries": {name: len(qrels) for name, qrels in splits.items()},
            "plf_probabilities": plf_probabilities,
            "drop_self_matches": settings.drop_self_matches,
            "linked_pairs": writer.pairing.linked_flags(),
            "shared_pairs": writer.pairing.has_shares,
        }
    sizes = ", ".join(f"{len(qrels):,} {name}" for name, qrels in splits.items())
    note(f"{writer.index.size:,} documents, {len(writer.names.features):,} features; {sizes}.")


def _save_labels(folder: Path, labelled: LabelledQueries) -> dict[str, object]:
    """Returns what the manifest says of them."""
    for split, qrels in labelled.splits.items():
        if weights := {q: labelled.weights[q] for q in qrels if q in labelled.weights}:
            save_values(folder / f"{stored_name(split)}.targets", weights)
    return {"labels": labelled.counts(), "teacher": labelled.teacher, "hides_rare_words": True}


def _sentences(
    candidates: CandidateFolder, split: str, collection: Collection
) -> tuple[list[str], list[str]]:
    """Each sentence's query and text. Without a .source file, the text is the collection's."""
    qrels, ids_path = collection.splits[split], candidates.ids_path(split)
    ids, source_path = candidates.ids(split, qrels), ids_path.with_suffix(".source")
    if strangers := len(set(ids) - qrels.keys()):
        warn(f"{ids_path}: {strangers:,} queries have no {split} judgement, and are left out.")
    if missing := len(qrels.keys() - ids):
        warn(f"{ids_path} lacks {missing:,} judged queries, which get no translation.")
    if source_path.exists():
        return read_sentences(ids_path, source_path)
    sources = []
    for query, group in itertools.groupby(ids):
        count, text = len(list(group)), collection.queries.get(query, "")
        own = split_sentences(text)
        sources += own if len(own) == count else [" ".join(own)] * count
    return ids, sources


class _Writer:
    def __init__(self, folder: Path, settings: _Settings) -> None:
        self.index, self.names = Index(folder / "index"), Names()
        self._folder, self._settings = folder, settings
        analysers = settings.query_analyser, self.index.analyser
        self.pairing = Pairing(*analysers, self.names)
        # Apart, since the links of the grown lexicon are none of the decoder's.
        self._grown_pairing = Pairing(*analysers, self.names)
        self._lexicon: Lexicon | None = None

    def write_split(
        self,
        split: str,
        qrels: Qrels,
        candidates: CandidateFolder,
        ids: list[str],
        sources: list[str],
        texts: dict[str, str],
    ) -> None:
        """Train comes first, and only its word pairs and judgements are learned from."""
        settings, stem = self._settings, self._folder / stored_name(split)
        judged = {query: Judgements.of(grades, self.index) for query, grades in qrels.items()}
        check_judgements(split, qrels, judged, self.index)
        if settings.drop_self_matches and split != "test":
            check_self_matches(split, qrels, self.index)
        path, read = candidates.path(split), candidates.forests(split, self.names, ids, sources)
        sentences: dict[str, list[str]] = {}

        def forests() -> Iterator[Forest]:
            for query, own, found in by_query(ids, sources, read):
                if query in qrels:
                    sentences[query] = own
                    yield chain(list(map(self._with_pairs, found, own)))
            for query in [query for query in qrels if query not in sentences]:
                sentences[query] = split_sentences(texts[query])
                yield empty_forest()

        self.pairing.learning = self._grown_pairing.learning = split == "train"
        save_forests(stem.with_suffix(".forests"), forests())
        if split == "train":
            settings.weights.check(self.names, path)
            own = [name for name in self.names.features if not name.startswith(PAIR)]
            settings.weights.report_gaps(own, path)
            self.names.features.extend(settings.weights.values if settings.weights.origin else ())
        queries = [" ".join(" ".join(own).split()) for own in sentences.values()]
        rows = [list(sentences), list(sentences.values()), [qrels[query] for query in sentences]]
        save_values(stem.with_suffix(".json"), rows)
        write_lines(stem.with_suffix(".source"), queries)
        if settings.grow and split == "train":
            self._grow(queries, {query: judged[query] for query in sentences})
        elif self._lexicon:
            save_forests(stem.with_suffix(".grown"), self._alternatives(self._lexicon, queries))

    def finish(self, split_names: list[str]) -> Proxy:
        given, drop = self._settings.weights, self._settings.drop_self_matches
        splits = {
            name: read_split(self._folder, name, self.index, drop_self_matches=drop)
            for name in split_names
        }
        if (privacy := self._settings.privacy) and privacy.private:
            hide_private_features(
                self.names,
                splits.values(),
                privacy,
                may_store=self._may_store,
                given={*given.values, *GROWN_WEIGHTS},
                index=self.index,
            )
        values = {name: w for name, w in given.values.items() if name in self.names.features}
        values |= GROWN_WEIGHTS if self._lexicon else {}
        weights = Weights(values, given.vectors | self.names.vectors)
        save_values(self._folder / "weights.json", vars(weights))
        save_names(self._folder / "names.json", self.names)

        train, dev = splits["train"], splits["dev"]
        batcher, vector = Batcher(self.index, self.names.words), weights.array(self.names.features)

        def batches(split: Split) -> Iterator[tuple[Batch, np.ndarray, list[Judgements]]]:
            for begin in range(0, len(split), BATCH_SIZE):
                numbers = range(len(split))[begin : begin + BATCH_SIZE]
                batch = batcher.batch([split.query(number, grown=False) for number in numbers])
                yield batch, edge_scores(batch.forest, vector), [split.judged[n] for n in numbers]

        check_candidates(train, (batch for batch, _, _ in batches(train)))
        proxy = choose_omega(relevance_levels(train.judged) or [1], batches(dev))
        if len(proxy.omega) > 1:
            note(f"ω is {list(proxy.omega)} for the levels from grades {proxy.lowest_grades}.")
        return proxy

    @functools.cached_property
    def _may_store(self) -> MayStore:
        if not (privacy := self._settings.privacy):
            return lambda term: True
        return storable(privacy, load_translator(self._folder / "translator"))

    def _with_pairs(self, forest: Forest, sentence: str) -> Forest:
        return self.pairing.add(forest, sentence) if self._settings.pairs else forest

    def _alternatives(self, lexicon: Lexicon, queries: list[str]) -> Iterator[Forest]:
        alternatives = GrownLattices(lexicon, self._settings.query_analyser, self.names)
        forests = map(alternatives.forest, queries)
        return map(self._grown_pairing.add, forests, queries) if self._settings.pairs else forests

    def _translated_terms(self, queries: list[str]) -> set[str]:
        """Those whose entry in a source leads to a word of the documents."""
        if not isinstance(mixture := load_translator(self._folder / "translator"), Mixture):
            return set()
        analyser, interpolator = self._settings.query_analyser, Interpolator(mixture)
        return {
            analyser.term(word)
            for word in {word for query in queries for word in analyser.words(query)}
            if mixture.has_entry(analyser.term(word))
            if any(option.documents for option in interpolator.choice((word,)).options)
        }

    def _grow(self, queries: list[str], judged: dict[str, Judgements]) -> None:
        origins = [self._settings.origins.get(query) for query in judged]
        # A lexicon grown from made queries wins on more of them, and loses on real ones.
        nothing = Judgements.of({}, self.index)
        labels = [
            nothing if o == MADE else own for o, own in zip(origins, judged.values(), strict=True)
        ]
        is_guessed = 2 * origins.count(TEACHER) > len(origins) - origins.count(MADE)
        growth = LexiconLearner(
            queries,
            labels,
            self.index,
            self._settings.query_analyser,
            self._may_store,
            translated=self._translated_terms(queries) if is_guessed else None,
        )
        scratch = self._folder / "folds"
        folds = []
        for fold in range(min(FOLDS, len(queries))):
            forests = self._alternatives(growth.lexicon(without_fold=fold), queries[fold::FOLDS])
            save_forests(scratch / str(fold), forests)
            folds.append(StoredForests(scratch / str(fold)))
        in_order = (folds[number % FOLDS][number // FOLDS] for number in range(len(queries)))
        save_forests(self._folder / "train.grown", in_order)
        shutil.rmtree(scratch)
        self._lexicon = growth.lexicon()
        save_values(self._folder / "grown.json", vars(self._lexicon))
