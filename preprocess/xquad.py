"""XQuAD as a cross-language collection: questions in one language, paragraphs in another.

A question's paragraph has grade 2 and the rest of its article grade 1. Splits share no article.
The data is by Artetxe, Ruder and Yogatama (2020), under CC BY-SA 4.0.
"""

import argparse
from pathlib import Path

from _beir import write_collection
from _download import fetch, run

from mlcl_plugins.files.reading import read_json

REPOSITORY, COMMIT = "google-deepmind/xquad", "7d30520c"
SPLITS = ("train", "dev", "train", "test")  # articles are dealt out in this order


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="a local copy of the repository")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--query-lang", default="de")
    parser.add_argument("--doc-lang", default="en")
    options = parser.parse_args()

    def articles(language: str) -> list[list[dict]]:
        path = fetch(options.source, REPOSITORY, COMMIT, f"xquad.{language}.json")
        return [article["paragraphs"] for article in read_json(path)["data"]]

    documents = {
        f"a{number}p{place}": paragraph["context"]
        for number, article in enumerate(articles(options.doc_lang))
        for place, paragraph in enumerate(article)
    }
    queries = {}
    qrels: dict[str, dict[str, dict[str, int]]] = {split: {} for split in SPLITS}
    for number, article in enumerate(articles(options.query_lang)):
        for own, paragraph in enumerate(article):
            for question in paragraph["qas"]:
                queries[question["id"]] = question["question"]
                qrels[SPLITS[number % len(SPLITS)]][question["id"]] = {
                    f"a{number}p{place}": 2 if place == own else 1 for place in range(len(article))
                }
    write_collection(options.out, documents, queries, qrels)


if __name__ == "__main__":
    run(main)
