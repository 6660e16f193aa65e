"""Translate a folder of queries with a pretrained model. A rerun goes on where one stopped."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from tqdm import tqdm

from mlcl_plugins.clir.search.collection import write_sentences
from mlcl_plugins.clir.translators.huggingface import (
    MAX_INPUT_TOKENS,
    Decoded,
    PretrainedTranslator,
)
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
    keys = {text: content_key(settings, text) for _, texts in splits.values() for text in texts}
    with resuming(out) as (store, _):
        _translate_missing(translator, keys, store)
        translations = {text: Decoded(*json.loads(store[key])) for text, key in keys.items()}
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


def _report_cuts(translations: Mapping[str, Decoded]) -> None:
    if long := [sentence for sentence, found in translations.items() if found.input_cut]:
        warn(
            f"{len(long):,} sentence(s), such as {excerpt(long[0])}, were cut to "
            f"{MAX_INPUT_TOKENS} tokens for translation. Put line breaks into such queries."
        )
    if endless := [sentence for sentence, found in translations.items() if found.output_cut]:
        warn(
            f"{len(endless):,} sentence(s), such as {excerpt(endless[0])}, have a translation that "
            "ran on, and was cut. Check that the model knows their language."
        )


def _json_lines(sentences: list[str], translations: Mapping[str, Decoded]) -> Iterator[str]:
    for number, sentence in enumerate(sentences):
        for text, score in translations[sentence].hypotheses:
            yield json.dumps({"id": number, "text": text, "score": score}, ensure_ascii=False)
