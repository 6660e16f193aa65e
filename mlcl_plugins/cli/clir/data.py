"""The commands that lead from a collection to data for tuning."""

import html
import json
import re
from pathlib import Path

import click

from mlcl_plugins.cli.clir.options import COUNT, candidate_files, languages, self_matches
from mlcl_plugins.files.errors import InputError, note, warn
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.writing import (
    claim_folder,
    protect_inputs,
    require_own_folder,
    whole_folder,
    write_lines,
)

_QUERIES, _CANDIDATES = "queries to translate", "candidate translations"


@click.command()
@click.argument("collection", type=Path)
@click.option("--out", required=True, type=Path)
def queries(collection: Path, out: Path) -> None:
    """Write the queries of COLLECTION for a translator; a table of new queries counts as test.

    OUT/{train,dev,test}.source hold a sentence on each line, .ids the query of each, and .qrels
    the split's judgements.
    """
    from mlcl_plugins.clir.search import collection as _collection

    protect_inputs([out], [collection])
    require_own_folder(out, kind=_QUERIES)
    if collection.is_file():
        texts = _collection.read_queries(collection)
        splits: dict[str, _collection.Qrels] = {"test": {key: {} for key in texts}}
    else:
        found = _collection.read_collection(collection)
        texts, splits = found.queries, {name: own for name, own in found.splits.items() if own}
    sentences = {
        split: _collection.as_sentences({key: texts[key] for key in qrels})
        for split, qrels in splits.items()
    }
    untranslated = [split for split in splits if not _is_translated(out, split, *sentences[split])]
    claim_folder(out, kind=_QUERIES)  # never replaced whole: the user adds translations to it
    for split in untranslated:
        _collection.write_sentences(out, split, *sentences[split])
    for split, qrels in splits.items():
        _collection.write_qrels(out / f"{split}.qrels", qrels)


def _is_translated(folder: Path, split: str, ids: list[str], sentences: list[str]) -> bool:
    """Whether the folder has candidates for these sentences, which its user may have tokenised."""
    from mlcl_plugins.clir.search.collection import read_sentences

    def letters(texts: list[str]) -> list[str]:
        return [re.sub(r"\W", "", html.unescape(text)).casefold() for text in texts]

    candidates = next(folder.glob(f"{split}.candidates*"), None)
    paths = folder / f"{split}.ids", folder / f"{split}.source"
    if not candidates or not all(map(Path.exists, paths)):
        return False
    old_ids, old_sentences = read_sentences(*paths)
    if old_ids != ids or letters(old_sentences) != letters(sentences):
        raise InputError(
            f"{candidates} translates other sentences than the {split} split now has. "
            "Give another --out, or remove that file."
        )
    return True


def _splits_to_translate(folder: Path) -> dict[str, tuple[list[str], list[str]]]:
    from mlcl_plugins.clir.search.collection import SPLITS, read_sentences

    splits = {
        split: read_sentences(folder / f"{split}.ids", folder / f"{split}.source")
        for split in SPLITS
        if (folder / f"{split}.source").exists()
    }
    if not splits:
        raise InputError(f"{folder} has no train.source. Write it with `mlcl clir queries`.")
    return splits


@click.command()
@click.argument("folder", metavar="QUERIES", type=Path)
@click.option(
    "--parallel",
    required=True,
    multiple=True,
    nargs=2,
    type=Path,
    metavar="SOURCE TARGET",
    help="Sentences and their translations, line for line; repeatable.",
)
@click.option("--out", required=True, type=Path)
@languages
@click.option("--width", default=5, type=COUNT, help="Translations of each word in a lattice.")
@click.option("--nbest", type=COUNT, help="Write Moses n-best lists of this length instead.")
def lattices(
    folder: Path,
    parallel: tuple[tuple[Path, Path], ...],
    out: Path,
    query_lang: str,
    doc_lang: str,
    pretokenized: bool,
    width: int,
    nbest: int | None,
) -> None:
    """Train the embedded translator, and translate the folder QUERIES into lattices."""
    from mlcl_plugins.clir.candidates.reading import nbest_lines, write_packed
    from mlcl_plugins.clir.candidates.weights import cdec_lines
    from mlcl_plugins.clir.forest.packed import Names
    from mlcl_plugins.clir.search.collection import write_sentences
    from mlcl_plugins.clir.translators.embedded import Decoder
    from mlcl_plugins.clir.translators.training import train_translator
    from mlcl_plugins.text.analyser import Analyser

    protect_inputs([out], [folder, *(path for pair in parallel for path in pair)])
    splits = _splits_to_translate(folder)
    source = Analyser(query_lang, pretokenized)
    target = Analyser(doc_lang, pretokenized).with_usual_stopwords()
    with whole_folder(out, kind=_CANDIDATES, version=1) as (scratch, _):
        translator = train_translator(parallel, source, target, width=width)
        write_lines(scratch / "weights", cdec_lines(translator.weights))
        names = Names()
        decoder = Decoder(translator, names, translator.weights)
        for split, (ids, sentences) in splits.items():
            path, forests = scratch / f"{split}.candidates", map(decoder.lattice, sentences)
            if nbest:
                sentences = [" ".join(source.words(text)) for text in sentences]
                write_lines(path, nbest_lines(forests, sentences, names, translator.weights, nbest))
            else:
                write_packed(path, forests, names)
            write_sentences(scratch, split, ids, sentences)
        if not nbest:
            translator.save(scratch / "translator")


@click.command()
@click.argument("folder", metavar="QUERIES", type=Path)
@click.option("--model", required=True, help="A Hugging Face model's name or folder.")
@click.option("--out", required=True, type=Path)
@click.option("--prefix", default="", help="Put before each sentence, as T5 needs.")
@click.option("--nbest", default=5, type=COUNT, help="The beam, and the candidates kept.")
def translate(folder: Path, model: str, out: Path, prefix: str, nbest: int) -> None:
    """Translate the folder QUERIES with a pretrained sequence-to-sequence model."""
    from mlcl_plugins.clir.search.collection import write_sentences
    from mlcl_plugins.clir.translators.huggingface import PretrainedTranslator

    protect_inputs([out], [folder])
    splits = _splits_to_translate(folder)
    with whole_folder(out, kind=_CANDIDATES, version=1) as (scratch, _):
        translator = PretrainedTranslator(model, prefix=prefix, nbest=nbest)
        for split, (ids, sentences) in splits.items():
            note(f"Translating {len(sentences):,} {split} sentences.")
            write_sentences(scratch, split, ids, sentences)
            write_lines(scratch / f"{split}.candidates", translator.candidates(sentences))


@click.command(hidden=True)
@click.argument("folder", metavar="QUERIES", type=Path)
@click.option("--parallel", required=True, nargs=2, type=Path)
@click.option("--out", required=True, type=Path)
@click.option("--query-lang", required=True)
@click.option("--doc-lang", required=True)
@click.option("--merges", required=True, type=COUNT)
def subwords(
    folder: Path,
    parallel: tuple[Path, Path],
    out: Path,
    query_lang: str,
    doc_lang: str,
    merges: int,
) -> None:
    """The first stage of clir_translator.sh: parallel text and queries in joint subwords."""
    from collections import Counter

    from mlcl_plugins.clir.search.collection import write_sentences
    from mlcl_plugins.files.reading import read_parallel
    from mlcl_plugins.text.tokenizer import Tokenizer, learn_bpe

    protect_inputs([out], [folder, *parallel])
    splits = _splits_to_translate(folder)
    tokenizers = [Tokenizer(language, lowercase=True) for language in (query_lang, doc_lang)]
    sides = [
        list(map(t.words, side))
        for t, side in zip(tokenizers, read_parallel(*parallel), strict=True)
    ]
    if len(sides[0]) < 2:
        raise InputError(f"{parallel[0]} has fewer than two sentences. Give more.")
    codes, _ = learn_bpe(
        Counter(w for side in sides for words in side for w in words), merges=merges
    )
    encoder = Tokenizer(query_lang, lowercase=True, bpe_codes=codes)
    with whole_folder(out, kind=_CANDIDATES, version=1) as (scratch, _):
        for name, side in zip(("source", "target"), sides, strict=True):
            lines = [" ".join(encoder.subwords(words)) for words in side]
            step = max(len(lines) // 500, min(len(lines), 20))
            write_lines(scratch / "subwords" / f"valid.{name}", lines[::step])
            del lines[::step]
            write_lines(scratch / "subwords" / f"train.{name}", lines)
        for split, (ids, sentences) in splits.items():
            write_sentences(scratch, split, ids, sentences)
            encoded = map(encoder.encode, sentences)
            write_lines(scratch / "subwords" / f"{split}-queries.source", encoded)


@click.command()
@click.argument("file", type=Path)
@candidate_files
@click.option("--json", "as_json", is_flag=True, help="A JSON object for each sentence.")
def inspect(
    file: Path, weights: tuple[Path, ...], format: str | None, plf_scores: str, as_json: bool
) -> None:
    """Show the size and the best translation of each sentence in a translator's output."""
    from mlcl_plugins.clir.candidates.reading import detect_format
    from mlcl_plugins.workflows.clir.search import read_forests

    if not format and file.is_file():
        format = detect_format(file)
        note(f"The format is {format}.")
    probabilities = plf_scores == "probability"
    forests = read_forests(file, weights=weights, format=format, plf_probabilities=probabilities)
    empty = 0
    for number, forest in enumerate(forests):
        ((translation, score),) = forest.best()
        empty += not forest.edges
        row = {
            "id": forest.id,
            "nodes": forest.nodes,
            "edges": forest.edges,
            "derivations": forest.count_derivations(),
            "log_z": forest.log_z(),
            "score": score,
            "translation": translation,
        }
        if as_json:
            click.echo(json.dumps(row, ensure_ascii=False))
            continue
        if number == 0:
            click.echo("\t".join(row))
        click.echo("\t".join(f"{v:.6g}" if isinstance(v, float) else str(v) for v in row.values()))
    if empty:
        warn(f"{file}: {empty:,} sentence(s) have no translation.")


@click.command()
@click.argument("collection", type=Path)
@click.option(
    "--candidates",
    required=True,
    type=Path,
    help="A folder with {split}.ids and {split}.candidates, and perhaps a file `weights`.",
)
@click.option("--out", required=True, type=Path)
@languages
@click.option("--stopwords", type=Path, help="One on each line. [default: the language's]")
@click.option("--no-stopwords", is_flag=True, help="Index every word.")
@candidate_files
@click.option("--no-pairs", is_flag=True, help="Tune only the translator's own features.")
@click.option("--no-grow", is_flag=True, help="Learn no new translations.")
@self_matches
def prepare(
    collection: Path,
    candidates: Path,
    out: Path,
    query_lang: str,
    doc_lang: str,
    pretokenized: bool,
    stopwords: Path | None,
    no_stopwords: bool,
    weights: tuple[Path, ...],
    format: str | None,
    plf_scores: str,
    no_pairs: bool,
    no_grow: bool,
    drop_self_matches: bool,
) -> None:
    """Index COLLECTION, and store its queries' candidates as forests."""
    from mlcl_plugins.clir.candidates.weights import read_weights
    from mlcl_plugins.clir.search.collection import read_collection
    from mlcl_plugins.text.analyser import Analyser
    from mlcl_plugins.workflows.clir import prepare as _prepare

    if stopwords and no_stopwords:
        raise click.UsageError("Give --stopwords or --no-stopwords, not both.")
    protect_inputs([out], [collection, candidates, stopwords, *weights])
    if not weights and (candidates / "weights").is_file():
        weights = (candidates / "weights",)
    documents = Analyser(doc_lang, pretokenized, read_lines(stopwords) if stopwords else ())
    settings = _prepare.Settings(
        query_analyser=Analyser(query_lang, pretokenized),
        document_analyser=documents
        if stopwords or no_stopwords
        else documents.with_usual_stopwords(),
        weights=read_weights(weights),
        format=format,
        plf_probabilities=plf_scores == "probability",
        pairs=not no_pairs,
        grow=not no_grow,
        drop_self_matches=drop_self_matches,
    )
    _prepare.prepare(read_collection(collection), candidates, out, settings)


COMMANDS = (queries, lattices, translate, subwords, inspect, prepare)
