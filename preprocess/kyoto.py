"""Wikipedia's Kyoto articles as a collection: Japanese queries, long English documents.

A document is an English article less its first sentence. A query is the first Japanese sentence,
less the title and anything in brackets. The article itself has grade 2, and those that it mentions
and that mention it back have grade 1. Three articles in ten give no query but parallel text, which
goes to parallel.ja and parallel.en. The corpus is NICT's Japanese-English Bilingual Corpus of
Wikipedia's Kyoto Articles 2.01, under CC BY-SA 3.0.
"""

import argparse
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import NamedTuple
from xml.etree import ElementTree

from _beir import write_collection
from _download import download, run

from mlcl_plugins.files.decoding import open_bytes
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.writing import protect_inputs

REPOSITORY, COMMIT = "venali/BilingualCorpus", "e5fcb65f2101efa7ab05ade551d97f6c5af6db7b"
# Articles are dealt out in this order.
USES = ("parallel",) * 3 + ("dev",) + ("test",) * 2 + ("train",) * 4
SHORTEST_QUERY, SHORTEST_TITLE = 10, 3  # in characters

_ARTICLE = re.compile(r"([A-Z]{3}\d{5})\.xml(\.gz)?")
_BRACKETS = re.compile(r"[（(][^（()）]*[)）]")


class Pair(NamedTuple):
    japanese: str
    english: str


class Article(NamedTuple):
    title: str  # in Japanese, without the brackets that tell namesakes apart
    sentences: list[Pair]


def article_files(source: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each article in a tar archive, or in a folder and its archives."""
    if source.is_dir():
        for path in sorted(source.rglob("*")):
            if ".tar" in path.suffixes:
                yield from article_files(path)
            elif name := _ARTICLE.fullmatch(path.name):
                with open_bytes(path) as stream:
                    yield name[1], stream.read()
        return
    try:
        with tarfile.open(source, "r|*") as archive:
            for member in archive:
                name = _ARTICLE.fullmatch(PurePath(member.name).name)
                if name and (content := archive.extractfile(member)):
                    yield name[1], content.read()
    except tarfile.TarError as error:
        raise InputError(f"{source} is no whole tar archive ({error}). Copy it again.") from None


def read_articles(source: Path, *, even: bool) -> dict[str, Article]:
    articles = {}
    for name, content in article_files(source):
        if even and int(name[-1]) % 2:
            continue
        try:
            root = ElementTree.fromstring(content)
        except ElementTree.ParseError as error:
            warn(f"{source}: article {name} is ill-formed ({error}), and is left out.")
            continue
        sentences = [pair for pair in map(_final_pair, root.iter("sen")) if all(pair)]
        if sentences:
            articles[name] = Article(without_brackets(root.findtext("tit/j", "")), sentences)
    if not articles:
        raise InputError(f"{source} has no articles. Give a folder laid out like {REPOSITORY}.")
    return dict(sorted(articles.items()))


def _final_pair(sentence: ElementTree.Element) -> Pair:
    """The last of a sentence's translations is the checked one."""
    texts = sentence.findtext("j", ""), sentence.findtext("e[last()]", "")
    return Pair._make(" ".join(text.split()) for text in texts)


def without_brackets(text: str) -> str:
    while _BRACKETS.search(text):  # the innermost first
        text = _BRACKETS.sub("", text)
    return text.strip()


def mentions(articles: Mapping[str, Article]) -> dict[str, set[str]]:
    """For each article, the others whose titles it holds."""
    by_opening = defaultdict(list)
    for name, article in articles.items():
        if len(article.title) >= SHORTEST_TITLE:
            by_opening[article.title[:SHORTEST_TITLE]].append(name)
    found = {}
    for name, article in articles.items():
        text = "\n".join(pair.japanese for pair in article.sentences)
        openings = {text[at : at + SHORTEST_TITLE] for at in range(len(text))} & by_opening.keys()
        others = (other for opening in openings for other in by_opening[opening])
        found[name] = {other for other in others if articles[other].title in text} - {name}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="a local copy of the repository, or an archive")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--even", action="store_true", help="only the even-numbered articles")
    options = parser.parse_args()
    protect_inputs([options.out], [options.source])

    url = f"https://github.com/{REPOSITORY}/archive/{COMMIT}.tar.gz"
    source = options.source or download(url, Path(REPOSITORY, f"{COMMIT}.tar.gz"))
    articles = read_articles(source, even=options.even)
    documents = {
        name: "\n".join(pair.english for pair in article.sentences[1:])
        for name, article in articles.items()
        if article.sentences[1:]
    }
    mentioned = mentions(articles)
    parallel: list[Pair] = []
    queries = {}
    qrels: dict[str, dict[str, dict[str, int]]] = {"train": {}, "dev": {}, "test": {}}
    for number, (name, article) in enumerate(articles.items()):
        use = USES[number % len(USES)]
        query = without_brackets(article.sentences[0].japanese).replace(article.title, "")
        if use == "parallel":
            parallel += article.sentences
        elif len(query) >= SHORTEST_QUERY and name in documents:
            mutual = [other for other in sorted(mentioned[name]) if name in mentioned[other]]
            queries[f"q{name}"] = query
            qrels[use][f"q{name}"] = {name: 2} | {key: 1 for key in mutual if key in documents}
    sides = {
        "parallel.ja": [pair.japanese for pair in parallel],
        "parallel.en": [pair.english for pair in parallel],
    }
    write_collection(options.out, documents, queries, qrels, beside=sides)


if __name__ == "__main__":
    run(main)
