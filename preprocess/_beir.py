"""Write a collection as a BEIR folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlcl_plugins.files.writing import whole_folder, write_lines


def write_collection(
    out: Path,
    documents: Mapping[str, str],
    queries: Mapping[str, str],
    qrels: Mapping[str, Mapping[str, Mapping[str, int]]],
    *,
    beside: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """`qrels` maps split to query to document to grade, and `beside` other files to their lines."""
    with whole_folder(out, kind="a converted collection", version=1) as (folder, _):
        for name, texts in (("corpus", documents), ("queries", queries)):
            records = ({"_id": key, "text": text} for key, text in texts.items())
            lines = (json.dumps(record, ensure_ascii=False) for record in records)
            write_lines(folder / f"{name}.jsonl", lines)
        for split, judged in qrels.items():
            rows = [f"{q}\t{d}\t{grade}" for q in judged for d, grade in judged[q].items()]
            write_lines(folder / "qrels" / f"{split}.tsv", ["query-id\tcorpus-id\tscore", *rows])
        for name, content in (beside or {}).items():
            write_lines(folder / name, content)
    counts = ", ".join(f"{len(judged):,} {split}" for split, judged in qrels.items())
    print(f"{out}: {len(documents):,} documents; queries: {counts}")
