"""Reproduce the tables of docs/results/retrieval.md. A rerun goes on where it stopped.

DATA holds multi30k/ and xquad/, laid out as upstream, and news-de-en/ as preprocess/news.py
writes it. The tables `peers`, `neural` and `unjudged` need `pip install '.[pretrained]'`.
Ding is in Debian's package trans-de-en.
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import clir_dense
from _clir_commands import ROOT, convert, news, run

from mlcl_plugins.api import evaluate_runs
from mlcl_plugins.clir.search.collection import read_collection, read_texts, write_qrels
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.clir.search.runs import DEPTH, read_run
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.files.reading import read_json, read_lines, read_parallel
from mlcl_plugins.files.writing import write_json, write_lines

DING = Path("/usr/share/trans/de-en")


class Tables:
    def __init__(self, data: Path, work: Path, ding: Path = DING) -> None:
        self.data, self.work, self.ding = data, work, ding

    def small(self) -> None:
        self._recipe("1000", self._multi30k(1000), *news(self.data))

    def large(self) -> None:
        self._recipe("10000", self._multi30k(10000), *news(self.data))

    def lists(self) -> None:
        """From Moses n-best files alone: the 100 best strings of each lattice."""
        collection, lists = self._multi30k(1000), self.work / "100-best-lists"
        if not lists.exists():
            run("mlcl", "clir", "queries", collection, "--out", self.work / "queries")
            options = [*news(self.data), "--nbest", 100, "--out", lists]
            run("mlcl", "clir", "lattices", self.work / "queries", *options)
        options = ["--query-lang", "de", "--loss", "ramp", "--loss", "listwise", "--epochs", 4]
        self._recipe("100-best", collection, "--candidates", lists, *options)

    def neural(self) -> None:
        collection, candidates = self.work / "multi30k-en", self.work / "t5-small-output"
        convert("multi30k", self.data, collection, "--query-lang", "en", "--dev-queries", 300)
        if not candidates.exists():
            run("mlcl", "clir", "queries", collection, "--out", self.work / "queries-en")
            run(
                *("mlcl", "clir", "translate", self.work / "queries-en", "--out", candidates),
                *("--model", "google-t5/t5-small", "--nbest", 1),
                *("--prefix", "translate English to German: "),
            )
        options = ["--query-lang", "en", "--doc-lang", "de", "--loss", "listwise"]
        self._recipe("t5-small", collection, "--candidates", candidates, *options)

    def xquad(self) -> None:
        german = convert("xquad", self.data, self.work / "xquad-de")
        self._recipe("xquad-german", german, *news(self.data))
        # With no Chinese parallel text at hand, the tuning questions' translations serve.
        chinese = convert("xquad", self.data, self.work / "xquad-zh", "--query-lang", "zh")
        english = convert("xquad", self.data, self.work / "xquad-en", "--query-lang", "en")
        tuning = {row.split("\t")[0] for row in read_lines(chinese / "qrels" / "train.tsv")}
        parallel = [self.work / "questions.zh", self.work / "questions.en"]
        for collection, path in zip((chinese, english), parallel, strict=True):
            rows = read_texts(collection / "queries.jsonl", titles=False)
            write_lines(path, (" ".join(text.split()) for _, key, text in rows if key in tuning))
        options = ["--query-lang", "zh", "--no-mix", "--parallel", *parallel]
        self._recipe("xquad-chinese", chinese, *options)

    def unjudged(self) -> None:
        """Ding, the news text, the encoder and a log of 10,000 queries. Only test is judged."""
        sources = ["--dictionary", self.ding, "--encoder", clir_dense.MODEL]
        sources += news(self.data, mix=True)
        collection, log = self._without_judgements(10000)
        self._recipe("unjudged", collection, *sources, "--log", log, "--loss", "listwise")

    def _without_judgements(self, size: int) -> tuple[Path, Path]:
        """A collection that has only test queries, and the tuning queries as a log."""
        judged, out = read_collection(self._multi30k(size)), self.work / f"multi30k-{size}-unjudged"
        train, test, log = judged.splits["train"], judged.splits["test"], out.with_suffix(".jsonl")
        documents = (row[1:] for row in read_texts(judged.corpus, titles=True))
        for path, rows in (
            (out / "corpus.jsonl", documents),
            (out / "queries.jsonl", ((key, judged.queries[key]) for key in test)),
            (log, ((key, judged.queries[key]) for key in train)),
        ):
            write_lines(path, (json.dumps({"_id": key, "text": text}) for key, text in rows))
        write_qrels(out / "qrels" / "test.tsv", test)
        return out, log

    def peers(self) -> None:
        """Needs `large`."""
        collection, ours, dense = self._multi30k(10000), self.work / "10000", self.work / "dense"
        if not (dense / "timing.json").exists():
            clir_dense.retrieve(collection, dense)
        qrels, fused = collection / "qrels", self.work / "fused.trec"
        chosen = run(
            *("mlcl", "clir", "fuse", "--qrels", qrels / "dev.tsv", "--out", fused),
            *("--run", ours / "tuned.dev.trec", ours / "tuned.trec"),
            *("--run", dense / "dev.trec", dense / "test.trec"),
        )
        paths = [ours / "baseline.trec", ours / "tuned.trec", dense / "test.trec", fused]
        names = ("1-best", "tuned", "dense", "fused")
        runs = dict(zip(names, map(read_run, paths), strict=True))
        times = {"dense": read_json(dense / "timing.json")["ms_per_query"]}
        runs["English queries"], times["English queries"] = self._english(ours / "data")
        runs["tuned, in tantivy"], times["tuned, in tantivy"] = _tantivy(collection, ours)
        results = evaluate_runs(qrels / "test.tsv", runs)
        print(f"\n## peers\n\n{chosen.output}Dense: {read_json(dense / 'timing.json')}\n")
        start = time.process_time()
        analyser = PreparedData(ours / "data").index.analyser
        build_index(collection / "corpus.jsonl", self.work / "index", analyser)
        print(f"Our index: {time.process_time() - start:.1f} s\n")
        _print_rows({n: {"test": r, "ms_per_query": times.get(n)} for n, r in results.items()})
        for first, second in (("dense", "tuned"), ("tuned", "fused"), ("dense", "fused")):
            pair = evaluate_runs(qrels / "test.tsv", {n: runs[n] for n in (first, second)})
            print(f"{second} against {first}: p = {pair[second]['p_map']:.4f}")

    def _english(self, data: Path) -> tuple[dict, float]:
        """Task 1's English sentence for each image. It is one of the document's captions."""
        task = self.data / "multi30k" / "data" / "task1"
        images, texts = read_parallel(task / "image_splits/val.txt", task / "raw/val.en.gz")
        index = PreparedData(data).index
        index.search(index.query(texts[0]), DEPTH)
        start = time.process_time()
        found = [index.search(index.query(text), DEPTH) for text in texts]
        milliseconds = 1000 * (time.process_time() - start) / len(texts)
        return {
            "q" + image.removesuffix(".jpg"): dict(
                zip(index.ids(ids), scores.tolist(), strict=True)
            )
            for image, (ids, scores) in zip(images, found, strict=True)
        }, milliseconds

    def _multi30k(self, size: int) -> Path:
        out = self.work / f"multi30k-{size}"
        return convert("multi30k", self.data, out, "--tuning-queries", size)

    def _recipe(self, name: str, collection: Path, *options: object) -> None:
        folder, cost = self.work / name, self.work / f"{name}.cost.json"
        finished = run(ROOT / "recipes" / "clir.sh", collection, folder, *options)
        if "done already" not in finished.output:
            write_json(
                cost, {k: round(v, 2) for k, v in finished._asdict().items() if k != "output"}
            )
        metrics = read_json(folder / "metrics.json")
        about = {key: value for key, value in metrics.items() if key != "systems"}
        print(f"\n## {name}\n\n{json.dumps(about | (read_json(cost) if cost.exists() else {}))}\n")
        _print_rows(metrics["systems"])


def _tantivy(collection: Path, ours: Path) -> tuple[dict, float]:
    """The exported Lucene queries, in an engine with its own stemmer and no stop list."""
    import tantivy

    exported = ours.with_name("tuned.lucene")
    options = ["--format", "lucene", "--data", ours / "data", "--field", "body", "--out", exported]
    run("mlcl", "clir", "export", ours / "model.pt", *options)
    schema = tantivy.SchemaBuilder()
    schema.add_unsigned_field("number", fast=True)
    schema.add_text_field("body", tokenizer_name="en_stem")
    index = tantivy.Index(schema.build())
    writer, ids = index.writer(num_threads=1), []
    for number, (_, key, text) in enumerate(read_texts(collection / "corpus.jsonl", titles=True)):
        document = tantivy.Document(body=text)
        document.add_unsigned("number", number)
        writer.add_document(document)
        ids.append(key)
    writer.commit()
    index.reload()
    searcher, queries = index.searcher(), dict(line.split("\t") for line in read_lines(exported))
    start = time.process_time()
    hits = {q: searcher.search(index.parse_query(text), DEPTH).hits for q, text in queries.items()}
    milliseconds = 1000 * (time.process_time() - start) / len(queries)
    found = {}
    for query, listed in hits.items():
        numbers: Sequence[Any] = searcher.fast_field_values("number", [at for _, at in listed])
        found[query] = {ids[n]: score for n, (score, _) in zip(numbers, listed, strict=True)}
    return found, milliseconds


def _print_rows(systems: dict[str, Any]) -> None:
    def cell(value: float | None, digits: int) -> str:
        return "" if value is None else f"{value:.{digits}f}"

    print(
        "| Setting | Dev MAP | Test MAP | p | Test nDCG | p | Terms | ms |\n|---" + "|--:" * 7 + "|"
    )
    for name, row in systems.items():
        cells = [cell(row.get("dev", {}).get("map"), 4)]
        cells += [cell(row["test"].get(key), 4) for key in ("map", "p_map", "ndcg", "p_ndcg")]
        cells += [cell(row.get("terms"), 0), cell(row["ms_per_query"], 2)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    every = ["small", "large", "peers", "lists", "neural", "xquad", "unjudged"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "clir-tables")
    parser.add_argument("--ding", type=Path, default=DING, help="Ding's file")
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    arguments = parser.parse_args()
    for table in arguments.only:
        getattr(Tables(arguments.data, arguments.work, arguments.ding), table)()
