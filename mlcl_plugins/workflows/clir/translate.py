"""Translate a folder of queries with a pretrained model."""

from pathlib import Path

from mlcl_plugins.clir.search.collection import write_sentences
from mlcl_plugins.clir.translators.huggingface import PretrainedTranslator
from mlcl_plugins.files.errors import note
from mlcl_plugins.files.writing import protect_inputs, whole_folder, write_lines
from mlcl_plugins.workflows.clir.queries import CANDIDATES_KIND, splits_to_translate


def translate_queries(queries: Path, out: Path, *, model: str, prefix: str, nbest: int) -> None:
    protect_inputs([out], [queries])
    splits = splits_to_translate(queries)
    with whole_folder(out, kind=CANDIDATES_KIND, version=1) as (folder, _):
        translator = PretrainedTranslator(model, prefix=prefix, nbest=nbest)
        for split, (ids, sentences) in splits.items():
            note(f"Translating {len(sentences):,} {split} sentences.")
            write_sentences(folder, split, ids, sentences)
            write_lines(folder / f"{split}.candidates", translator.candidates(sentences))
