"""Translate a folder of queries with a pretrained model. A rerun goes on where one stopped."""

import json
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path

from tqdm import tqdm

from mlcl_plugins.clir.search.collection import write_sentences
from mlcl_plugins.clir.translators.huggingface import Decoded, PretrainedTranslator
from mlcl_plugins.files.errors import excerpt, note, warn
from mlcl_plugins.files.store import Store, content_key, model_identity, resuming
from mlcl_plugins.files.writing import protect_inputs, require_own_folder, whole_folder, write_lines
from mlcl_plugins.workflows.clir.data.queries import CANDIDATES_KIND, splits_to_translate


def translate_queries(
    queries: Path,
    out: Path,
    *,
    model: str,
    prefix: str,
    nbest: int,
    query_lang: str | None,
    doc_lang: str | None,
) -> None:
    protect_inputs([out], [queries])
    require_own_folder(out, kind=CANDIDATES_KIND)
    splits = splits_to_translate(queries)
    translator = PretrainedTranslator(
        model, prefix=prefix, nbest=nbest, query_lang=query_lang, doc_lang=doc_lang
    )
    settings = [model_identity(model), prefix, nbest, query_lang, doc_lang]
    pieces = {text: translator.pieces(text) for _, texts in splits.values() for text in texts}
    keys = {piece: content_key(settings, piece) for own in pieces.values() for piece in own}
    with resuming(out) as (store, _):
        _translate_missing(translator, keys, store)
        translations = {
            text: _joined([Decoded(*json.loads(store[keys[piece]])) for piece in own])
            for text, own in pieces.items()
        }
        _report_cuts(translations)
        with whole_folder(out, kind=CANDIDATES_KIND, version=1) as (folder, _):
            for split, (ids, sentences) in splits.items():
                write_sentences(folder, split, ids, sentences)
                write_lines(folder / f"{split}.candidates", _json_lines(sentences, translations))


def _translate_missing(
    translator: PretrainedTranslator, keys: Mapping[str, bytes], store: Store
) -> None:
    waiting = [sentence for sentence, key in keys.items() if key not in store]
    if len(waiting) < len(keys):
        note(f"An earlier run translated {len(keys) - len(waiting):,} sentences.")
    note(f"Translating {len(waiting):,} sentences.")
    with tqdm(total=len(waiting), unit="sentence", disable=None) as bar:
        for batch in translator.translate(waiting):
            store.add({keys[text]: json.dumps(found).encode() for text, found in batch.items()})
            bar.update(len(batch))


def _joined(pieces: list[Decoded]) -> Decoded:
    """A sentence's kth translation is made of each piece's kth."""
    hypotheses = [
        (" ".join(text for text, _ in own), statistics.fmean(score for _, score in own))
        for own in zip(*(piece.hypotheses for piece in pieces), strict=True)
    ]
    return Decoded(hypotheses, any(piece.output_cut for piece in pieces))


def _report_cuts(translations: Mapping[str, Decoded]) -> None:
    if endless := [sentence for sentence, found in translations.items() if found.output_cut]:
        warn(
            f"{len(endless):,} sentence(s), such as {excerpt(endless[0])}, have a translation that "
            "ran on, and was cut. Check that the model knows their language."
        )


def _json_lines(sentences: list[str], translations: Mapping[str, Decoded]) -> Iterator[str]:
    for number, sentence in enumerate(sentences):
        for text, score in translations[sentence].hypotheses:
            yield json.dumps({"id": number, "text": text, "score": score}, ensure_ascii=False)
