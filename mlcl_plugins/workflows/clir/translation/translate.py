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
    progress = _Progress(out, [model, _saved_at(model), prefix, nbest, query_lang, doc_lang])
    distinct = list(dict.fromkeys(text for _, sentences in splits.values() for text in sentences))
    waiting = [sentence for sentence in distinct if sentence not in progress.done]
    if len(waiting) < len(distinct):
        note(f"An earlier run translated {len(distinct) - len(waiting):,} sentences.")
    note(f"Translating {len(waiting):,} sentences.")
    with tqdm(total=len(waiting), unit="sentence", disable=None) as bar:
        for batch in translator.translate(waiting):
            progress.add(batch)
            bar.update(len(batch))
    _report_cuts({sentence: progress.done[sentence] for sentence in distinct})
    with whole_folder(out, kind=CANDIDATES_KIND, version=1) as (folder, _):
        for split, (ids, sentences) in splits.items():
            write_sentences(folder, split, ids, sentences)
            write_lines(folder / f"{split}.candidates", _json_lines(sentences, progress.done))
    progress.path.unlink()


class _Progress:
    """A file beside the output: a line of settings, and then a line for each finished batch."""

    def __init__(self, out: Path, settings: list[object]) -> None:
        self.path = out.resolve().with_name(f".{out.resolve().name}.progress")
        self.done: dict[str, Decoded] = {}
        heading = json.dumps(settings)
        # What follows the last line break was cut short.
        *lines, _ = self.path.read_text("ascii").split("\n") if self.path.exists() else [""]
        if lines[:1] != [heading]:
            lines = [heading]
        for batch in map(json.loads, lines[1:]):
            self.done |= {sentence: Decoded(*found) for sentence, found in batch.items()}
        write_lines(self.path, lines)

    def add(self, batch: Mapping[str, Decoded]) -> None:
        with open(self.path, "a", encoding="ascii") as stream:
            stream.write(json.dumps(batch) + "\n")
        self.done |= batch


def _saved_at(model: str) -> int:
    """When a model's folder last changed; 0 for a name on the hub."""
    return max((file.stat().st_mtime_ns for file in Path(model).glob("*")), default=0)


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
