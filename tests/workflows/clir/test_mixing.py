"""Sources in any mix, seen from the weighted query. All entries and texts are model-written."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from commands import mlcl, mlcl_error

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.forest.packed import Names
from mlcl_plugins.clir.translators.mixture import neighbours
from mlcl_plugins.clir.translators.mixture.decoder import MixtureDecoder
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.workflows.clir.translation import mixing

DOCUMENTS = [
    "high pressure valve XK200",
    "oil filter for a pump, part 77",
    "a tap and a valve",
    "a brass tap",
    "a tap for the garden of a rooster",
    "work time in Zurich and at Tofukuji",
    "the compressor has an interface and a circuit breaker",
    "a violin is automatic",
]
GERMAN = [
    *("hoch\thigh", "Druck\tpressure", "Ventil\tvalve", "Öl\toil", "Filter\tfilter"),
    *("Hahn\trooster", "Hahn\ttap", "Hahn\tspigot", "Arbeit\twork", "Zeit\ttime", "die\tpump"),
    *("automatische Sicherung\tcircuit breaker", "automatisch\tautomatic", "pumpen\tpump"),
]


@pytest.fixture
def mix(tmp_path, write):
    """Prepare DOCUMENTS with these sources, and give a function from a query to its words."""

    def mix(*sources, language="de"):
        write("c/corpus.tsv", *(f"d{n}\t{text}" for n, text in enumerate(DOCUMENTS)))
        write("c/queries.tsv", "a\tVentil", "b\tHahn", "c\tQuark")
        for split, query in (("train", "a"), ("dev", "b"), ("test", "c")):
            write(f"c/qrels/{split}.tsv", f"{query} 0 d2 1")
        collection, queries, lattices, data = (tmp_path / name for name in ("c", "q", "l", "data"))
        common = ["--query-lang", language]
        mlcl("clir", "queries", collection, "--out", queries)
        mlcl("clir", "lattices", queries, *sources, *common, "--out", lattices)
        mlcl("clir", "prepare", collection, "--candidates", lattices, *common, "--out", data)
        weighted = Retriever(data, posterior=True).weighted_words

        def counts(query, **given):  # a weight is the root of an expected count
            return {word: round(w**2, 3) for word, w in weighted(query, **given).items()}

        return counts

    return mix


def strong(weighted):
    return {word for word, weight in weighted.items() if weight > 0.25}


def test_a_german_dictionary(mix, write):
    words = mix("--dictionary", write("d.tsv", *GERMAN))
    tap, rooster = (words("Hahn")[word] for word in ("tap", "rooster"))
    assert tap / rooster == pytest.approx(3**0.7, rel=0.1)  # three documents against one
    expected = {
        "Ventilen": {"valve"},
        "pumpt": {"pump"},
        "Hochdruckventile": {"high", "pressure", "valve"},
        "Ölfilter": {"oil", "filter"},
        "Arbeitszeit": {"work", "time"},
        "die Zeit": {"time"},
        "XK-200 Nr. 77": {"nr", "xk200", "77"},
        "Zürich": {"zurich"},
    }
    assert {query: strong(words(query)) for query in expected} == expected
    assert {"circuit", "breaker"} <= words("automatischen Sicherungen").keys()
    assert "breaker" not in words("Sicherung automatisch")


def test_a_japanese_dictionary(mix, write):
    entries = ["ヴァイオリン", "violin"], ["インターフェース", "interface"], ["の", "pump"]
    entries += ["オイル", "oil"], ["バルブ", "valve"], ["高圧", "high pressure"]
    path = write("edict", *(f"{word} /(n) {gloss}/" for word, gloss in entries))
    words = mix("--dictionary", path, language="ja")
    expected = {
        "バイオリンのインタフェイス": {"violin", "interface"},
        "高圧オイルバルブ": {"high", "pressure", "oil", "valve"},
        "コンプレッサー": {"compressor"},
        "東福寺": {"tofukuji"},
    }
    assert {query: strong(words(query)) for query in expected} == expected


def test_an_empty_query_is_announced(mix, write, tmp_path, capsys):
    words = mix("--dictionary", write("d.tsv", *GERMAN))
    assert words("der Quark") == {"quark": 0.5}  # for an engine, whose index may have it
    assert "'der Quark' has no translation" in capsys.readouterr().err
    assert Retriever(tmp_path / "data").untranslated("der Quark im Ölfilter 77") == ["quark"]
    for command in (["search"], ["export", "--format", "lucene", "--data"]):
        assert "query c has no translation" in mlcl("clir", *command, tmp_path / "data").stderr
    typed = mlcl("clir", "search", tmp_path / "data", "--query", "Quark Ventil")
    assert "No translation was found for 'quark'" in typed.stderr


def test_sources_vote_and_each_has_a_feature(mix, write, tmp_path):
    parallel = write("p.de", *["Hahn", "Messing"] * 4), write("p.en", *["rooster", "brass"] * 4)
    alone = mix("--dictionary", write("d.tsv", *GERMAN))("Hahn")
    words = mix("--dictionary", tmp_path / "d.tsv", "--parallel", *parallel)
    assert words("Hahn")["rooster"] > alone["rooster"] and words("Hahn")["tap"] > 0.1
    assert strong(words("Messinghahn")) >= {"brass", "rooster"}
    for feature, best in (("Parallel", "rooster"), ("Dictionary", "tap")):
        weights = write("weights", "Mixture 1", f"{feature} 9", "Usage 0.1")
        printed = mlcl(
            "clir", "inspect", tmp_path / "l/dev.candidates", "--json", "--weights", weights
        )
        assert json.loads(printed.stdout)["translation"] == best


def test_outside_candidates_join_the_mix(mix, write, tmp_path):
    for split, query in (("train", "a"), ("dev", "b"), ("test", "c")):
        write(f"own/{split}.ids", query)
        write(f"own/{split}.candidates", "0 ||| brass ||| x= 1 ||| -1", "0 ||| oil ||| x= 1 ||| -2")
    words = mix("--dictionary", write("d.tsv", *GERMAN), "--candidates", tmp_path / "own")
    export = ["clir", "export", "--format", "lucene", "--data", tmp_path / "data", "--posterior"]
    stored = mlcl(*export, "--split", "train").stdout
    weights = dict(term.split("^") for term in stored.split("\t")[1].split())
    assert (float(weights["brass"]) / float(weights["oil"])) ** 2 == pytest.approx(np.e, rel=0.01)
    assert "valve" in weights
    given = ["--candidates", tmp_path / "own/train.candidates"]
    assert mlcl(*export, "--split", "train", *given).stdout == stored
    assert strong(words("Ventil", translation="pump")) == {"valve", "pump"}
    assert strong(words("Ventil")) == {"valve"}


def test_the_encoder_loads_only_for_a_word_that_nothing_knows(mix, write, monkeypatch):
    loads = []

    class Letters:
        """Words are near if they share letters."""

        def __init__(self, name):
            loads.append(name)

        def __call__(self, words):
            counts = np.array([[word.count(chr(c)) for c in range(97, 123)] for word in words])
            return counts / np.linalg.norm(counts, axis=1, keepdims=True)

    monkeypatch.setattr(mixing, "SentenceEncoder", Letters)
    monkeypatch.setattr(neighbours, "SentenceEncoder", Letters)
    words = mix("--dictionary", write("d.tsv", *GERMAN), "--encoder", "letters")
    assert words("Ventil Hochdruck Quark 99") and len(loads) == 1
    assert strong(words("Garten Violen")) == {"garden", "violin"} and len(loads) == 2


def test_with_no_source_the_default_encoder_translates(mix, pretrained):
    pretrained(neighbours.DEFAULT_ENCODER)
    assert next(iter(mix()("Ventil"))) == "valve"


def test_threads_get_the_lattices_that_one_thread_does(mix, write, tmp_path):
    mix("--dictionary", write("d.tsv", *GERMAN))
    parts = ["hoch", "druck", "ventil", "hahn", "zeit"]
    queries = [f"{a}{b} {c}" for a in parts for b in parts for c in parts]

    def translate(threads):
        names = Names()
        decoder = MixtureDecoder(Mixture.load(tmp_path / "data/translator"), names)
        with ThreadPoolExecutor(threads) as pool:
            lattices = list(pool.map(decoder.lattice, queries))
        return [names.text(forest.symbols[forest.symbols > 0]) for forest in lattices]

    assert translate(8) == translate(1)


def test_a_mixture_can_be_written_as_nbest_lists(mix, write, tmp_path):
    mix("--dictionary", write("d.tsv", *GERMAN))
    write("q/test.source", "Ölfilter automatische Sicherung")
    options = [
        "--dictionary",
        tmp_path / "d.tsv",
        "--query-lang",
        "de",
        "--out",
        tmp_path / "lists",
    ]
    mlcl("clir", "lattices", tmp_path / "q", *options, "--nbest", 200)
    lines = (tmp_path / "lists/test.candidates").read_text().splitlines()
    (phrase,) = [line for line in lines if "||| oil filter circuit breaker |||" in line]
    assert phrase.endswith("||| 0-0 0-1 1-2 2-2 1-3 2-3")
    (tmp_path / "q/documents.json").unlink()
    assert "--documents" in mlcl_error("clir", "lattices", tmp_path / "q", *options)


def test_a_stored_mixture_of_version_1_still_translates(tmp_path):
    """Never regenerate the archive."""
    shutil.unpack_archive(Path(__file__).with_name("mixture-1.zip"), tmp_path)
    decoder = MixtureDecoder(Mixture.load(tmp_path), Names())
    spans = decoder.span_finder.spans("Ölventile Hahn Zürich Quark")
    best = [choice.options[0].words for span in spans for choice in span.cuts[0].choices]
    assert best == [("oil",), ("valve",), ("tap",), ("zurich",), ("valve",)]


def test_parallel_text_teaches_a_name_that_the_segmenter_cuts_up(mix, write, tmp_path):
    pairs = [("油弁の道", "Zurich road"), ("油の店", "oil shop"), ("弁の店", "valve shop")] * 3
    files = (write(name, *side) for name, side in zip("ab", zip(*pairs, strict=True), strict=True))
    words = mix("--parallel", *files, "--documents", tmp_path / "c", language="ja")
    mixture = Mixture.load(tmp_path / "data/translator")
    assert mixture.headwords.analyser.words("油弁") == ["油", "弁"]
    [(_, count, _, [(best, *_), *_])] = mixture.parallel.get("油弁")
    assert (count, best) == (3, "zurich")
    assert words("油弁")["oil"] < 0.9 * words("油の弁")["oil"]
