"""Train the embedded translator, and translate a folder of queries with it."""

from collections.abc import Sequence
from pathlib import Path

from mlcl_plugins.clir.candidates.reading import nbest_lines, write_packed
from mlcl_plugins.clir.candidates.weights import cdec_lines
from mlcl_plugins.clir.forest.packed import Names
from mlcl_plugins.clir.search.collection import write_sentences
from mlcl_plugins.clir.translators.embedded import Decoder
from mlcl_plugins.clir.translators.training import train_translator
from mlcl_plugins.files.writing import protect_inputs, whole_folder, write_lines
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.workflows.clir.queries import CANDIDATES_KIND, splits_to_translate


def write_lattices(
    queries: Path,
    out: Path,
    *,
    parallel: Sequence[tuple[Path, Path]],
    query_lang: str,
    doc_lang: str,
    pretokenized: bool,
    width: int,
    nbest: int | None,
) -> None:
    """With `nbest`, write Moses lists of that length, and keep no translator."""
    protect_inputs([out], [queries, *(path for pair in parallel for path in pair)])
    splits = splits_to_translate(queries)
    source = Analyser(query_lang, pretokenized)
    target = Analyser(doc_lang, pretokenized).with_usual_stopwords()
    with whole_folder(out, kind=CANDIDATES_KIND, version=1) as (folder, _):
        translator = train_translator(parallel, source, target, width=width)
        write_lines(folder / "weights", cdec_lines(translator.weights))
        names = Names()
        decoder = Decoder(translator, names, translator.weights)
        for split, (ids, sentences) in splits.items():
            path, forests = folder / f"{split}.candidates", map(decoder.lattice, sentences)
            if nbest:  # its alignments point into the words, so those are stored
                sentences = [" ".join(source.words(text)) for text in sentences]
                write_lines(path, nbest_lines(forests, sentences, names, translator.weights, nbest))
            else:
                write_packed(path, forests, names)
            write_sentences(folder, split, ids, sentences)
        if not nbest:
            translator.save(folder / "translator")
