"""The modern peer: a multilingual dense retriever, untuned, on a BEIR folder.

Writes OUT/{dev,test}.trec and OUT/timing.json. Needs `pip install '.[pretrained]'`.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.writing import write_json, write_lines

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEPTH = 1000


def _texts(path: Path) -> dict[str, str]:
    return {record["_id"]: record["text"] for record in map(json.loads, read_lines(path))}


def retrieve(collection: Path, out: Path) -> None:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(MODEL, device="cpu")
    documents, queries = _texts(collection / "corpus.jsonl"), _texts(collection / "queries.jsonl")
    names = list(documents)
    start = time.perf_counter()
    vectors = encoder.encode(list(documents.values()), normalize_embeddings=True)
    timing = {"index_seconds": time.perf_counter() - start}
    for split in ("dev", "test"):
        rows = read_lines(collection / "qrels" / f"{split}.tsv")[1:]
        ids = list(dict.fromkeys(row.split("\t")[0] for row in rows))
        start = time.perf_counter()
        scores = encoder.encode([queries[q] for q in ids], normalize_embeddings=True) @ vectors.T
        unsorted = np.argpartition(-scores, DEPTH, axis=1)[:, :DEPTH]
        tops = [top[np.argsort(-row[top])] for row, top in zip(scores, unsorted, strict=True)]
        timing["ms_per_query"] = 1000 * (time.perf_counter() - start) / len(ids)
        lines = (
            f"{query} Q0 {names[document]} {rank} {float(row[document])!r} dense"
            for query, row, top in zip(ids, scores, tops, strict=True)
            for rank, document in enumerate(top, 1)
        )
        write_lines(out / f"{split}.trec", lines)
    write_json(out / "timing.json", timing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", type=Path)
    parser.add_argument("out", type=Path)
    retrieve(**vars(parser.parse_args()))
