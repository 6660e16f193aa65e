"""Parallel text and queries in joint subwords, for training a fairseq translator."""

from collections import Counter
from pathlib import Path

from mlcl_plugins.clir.search.collection import write_sentences
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_parallel
from mlcl_plugins.files.writing import protect_inputs, whole_folder, write_lines
from mlcl_plugins.text.tokenizer import Tokenizer, learn_bpe
from mlcl_plugins.workflows.clir.data.queries import CANDIDATES_KIND, splits_to_translate

_VALID_PAIRS, _VALID_ONE_IN = 500, 20  # about this many, but no larger a share


def write_subwords(
    queries: Path,
    out: Path,
    *,
    parallel: tuple[Path, Path],
    query_lang: str,
    doc_lang: str,
    merges: int,
) -> None:
    protect_inputs([out], [queries, *parallel])
    splits = splits_to_translate(queries)
    source, target = read_parallel(*parallel)
    if len(source) < 2:
        raise InputError(f"{parallel[0]} has fewer than two sentences. Give more.")
    sides = {"source": _words(source, query_lang), "target": _words(target, doc_lang)}
    counts = Counter(word for side in sides.values() for words in side for word in words)
    codes, _ = learn_bpe(counts, merges=merges)
    encoder = Tokenizer(query_lang, lowercase=True, bpe_codes=codes)
    valid_step = max(len(source) // _VALID_PAIRS, min(len(source), _VALID_ONE_IN))
    with whole_folder(out, kind=CANDIDATES_KIND, version=1) as (folder, _):
        for name, side in sides.items():
            lines = [" ".join(encoder.subwords(words)) for words in side]
            write_lines(folder / "subwords" / f"valid.{name}", lines[::valid_step])
            del lines[::valid_step]
            write_lines(folder / "subwords" / f"train.{name}", lines)
        for split, (ids, sentences) in splits.items():
            write_sentences(folder, split, ids, sentences)
            encoded = map(encoder.encode, sentences)
            write_lines(folder / "subwords" / f"{split}-queries.source", encoded)


def _words(sentences: list[str], language: str) -> list[list[str]]:
    return list(map(Tokenizer(language, lowercase=True).words, sentences))
