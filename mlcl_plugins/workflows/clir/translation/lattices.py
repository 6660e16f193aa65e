"""Build a translator from the user's sources, and translate a folder of queries with it."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mlcl_plugins.clir.candidates.reading import nbest_lines, write_packed
from mlcl_plugins.clir.candidates.weights import cdec_lines
from mlcl_plugins.clir.forest.packed import Forest, Names
from mlcl_plugins.clir.labels.labelled import LABELS, LabelledQueries
from mlcl_plugins.clir.labels.privacy import QueryPrivacy
from mlcl_plugins.clir.search.collection import write_sentences
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.embedded import Decoder
from mlcl_plugins.clir.translators.mixture import decoder as mixed
from mlcl_plugins.clir.translators.mixture import outside
from mlcl_plugins.clir.translators.mixture.neighbours import DEFAULT_ENCODER
from mlcl_plugins.clir.translators.training import train_translator
from mlcl_plugins.files.errors import InputError, excerpts, note
from mlcl_plugins.files.writing import protect_inputs, whole_folder, write_lines
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.workflows.clir.data.candidates import CandidateFolder
from mlcl_plugins.workflows.clir.data.documents import write_index
from mlcl_plugins.workflows.clir.data.queries import (
    CANDIDATES_KIND,
    documents_of,
    splits_to_translate,
)
from mlcl_plugins.workflows.clir.translation.mixing import WIDTH, Sources, build_mixture

_BLEU_WIDTH = 5
_ENCODED_TOGETHER = 100  # sentences


def write_lattices(
    queries: Path,
    out: Path,
    *,
    parallel: Sequence[tuple[Path, Path]] = (),
    dictionaries: Sequence[Path] = (),
    memories: Sequence[Path] = (),
    encoder: str | None = None,
    candidates: Path | None = None,
    weights: Sequence[Path] = (),
    format: str | None = None,
    plf_probabilities: bool = False,
    documents: Path | None = None,
    index: Path | None = None,
    mix: bool = True,
    query_lang: str,
    doc_lang: str,
    pretokenized: bool,
    width: int | None = None,
    nbest: int | None = None,
) -> None:
    """With `nbest`, write Moses lists of that length, and keep no translator.

    `index` is that of the documents, if they have one already. Without `mix`, the parallel text
    trains a conventional translator, which knows nothing of the documents.
    """
    texts = [*(path for pair in parallel for path in pair), *memories]
    protect_inputs([out], [queries, *texts, *dictionaries, candidates, *weights, documents, index])
    if not candidates and (weights or format or plf_probabilities):
        raise InputError("--weights, --format and --plf-scores describe --candidates. Give those.")
    has_other_source = dictionaries or memories or encoder or candidates
    if not mix and (has_other_source or documents or not parallel):
        raise InputError("--no-mix takes --parallel alone, and no --documents. Drop it.")
    if not (parallel or has_other_source):
        encoder = DEFAULT_ENCODER
        note(f"No source was given, so {encoder} translates. A --dictionary would do better.")
    splits, names = splits_to_translate(queries), Names()
    source = Analyser(query_lang, pretokenized)
    given = (
        CandidateFolder.open(candidates, weights, format, plf_probabilities) if candidates else None
    )
    with (
        whole_folder(out, kind=CANDIDATES_KIND, version=1) as (folder, _),
        tempfile.TemporaryDirectory(dir=folder) as scratch,
    ):
        home = (Path(scratch) if nbest else folder) / "translator"
        decoder: Decoder | mixed.MixtureDecoder
        if mix:
            if not index:
                index, documents = Path(scratch, "index"), documents or documents_of(queries)
                write_index(documents, index, doc_lang=doc_lang, pretokenized=pretokenized)
            reading = given.stored_format() if given else None
            sources = Sources(parallel, dictionaries, memories, encoder, reading)
            mixture = build_mixture(
                home,
                sources,
                Index(index),
                source,
                width=width or WIDTH,
                sentences={split: sentences for split, (_, sentences) in splits.items()},
                privacy=_privacy(queries, source),
            )
            decoder = mixed.MixtureDecoder(mixture, names)
            untuned = mixed.WEIGHTS | (outside.WEIGHTS if given else {})
        else:
            target = Analyser(doc_lang, pretokenized).with_usual_stopwords()
            translator = train_translator(parallel, source, target, width=width or _BLEU_WIDTH)
            translator.save(home)
            decoder, untuned = Decoder(translator, names, translator.weights), translator.weights
        write_lines(folder / "weights", cdec_lines(untuned))
        for split, (ids, sentences) in splits.items():
            forests: Iterable[Forest] = _lattices(decoder, sentences)
            if given and isinstance(decoder, mixed.MixtureDecoder):
                forests = map(decoder.with_outside, sentences, given.expected_words(split, ids))
            path, stored = folder / f"{split}.candidates", sentences
            if nbest:  # its alignments point into the words, so those are stored
                stored = [" ".join(source.words(text)) for text in sentences]
                write_lines(path, nbest_lines(forests, stored, names, untuned, nbest))
            else:
                write_packed(path, forests, names)
            write_sentences(folder, split, ids, stored)
        if splits:
            _note_untranslated(decoder, splits[list(splits)[-1]][1])


def _privacy(queries: Path, analyser: Analyser) -> QueryPrivacy | None:
    if not (queries / LABELS).exists():
        return None
    return QueryPrivacy.of(LabelledQueries.load(queries, made_by="mlcl clir gather"), analyser)


def _lattices(decoder: Decoder | mixed.MixtureDecoder, sentences: list[str]) -> Iterator[Forest]:
    for begin in range(0, len(sentences), _ENCODED_TOGETHER):
        batch = sentences[begin : begin + _ENCODED_TOGETHER]
        if isinstance(decoder, mixed.MixtureDecoder) and decoder.mixture.neighbours:
            decoder.span_finder.spans("\n".join(batch))  # which encodes its new words at once
        yield from map(decoder.lattice, batch)


def _note_untranslated(decoder: Decoder | mixed.MixtureDecoder, sentences: list[str]) -> None:
    lost = Counter(word for sentence in sentences for word in decoder.untranslated(sentence))
    if lost:
        commonest = [word for word, _ in lost.most_common(8)]
        note(
            f"{lost.total():,} word(s) in {len(sentences):,} sentence(s) of queries have no "
            f"translation, most often {excerpts(commonest)}."
        )
