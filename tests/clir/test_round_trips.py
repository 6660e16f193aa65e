"""Every reader gives back what was written, and survives mutations of it."""

import json
import random
import runpy
from pathlib import Path

import pytest

from mlcl_plugins.api import read_forests
from mlcl_plugins.clir.candidates.weights import Weights, cdec_lines, moses_lines, read_weights
from mlcl_plugins.clir.search.collection import read_qrels
from mlcl_plugins.clir.search.runs import read_run, run_lines

ROOT = Path(__file__).parents[2]


FUZZ = runpy.run_path(str(ROOT / "benchmarks" / "fuzz_clir.py"))


def token(rng):
    return "w" + "".join(rng.choices("abß中'\"\\,(){:=#;", k=rng.randint(0, 4))) + "x"


def as_nbest(entries):
    return [f"0 ||| {' '.join(words)} ||| f= {value} ||| 0" for words, value in entries]


def as_plf(entries):
    """The first arcs fan out to the entries, whose last arcs jump to the end."""
    end, columns = 1 + sum(len(words) for words, _ in entries), [[]]
    for words, value in entries:
        columns[0].append(("*EPS*", {"f": value}, len(columns)))
        columns += [[(word, 1)] for word in words[:-1]]
        columns.append([(words[-1], end - len(columns))])
    return [repr(tuple(map(tuple, columns)))]


def as_moses_hypergraph(entries):
    edges = [f"{' '.join(words)} ||| f={value} ||| 0" for words, value in entries]
    return ["# target ||| features ||| source-covered", f"1 {len(edges)}", len(edges), *edges]


def as_cdec_forest(entries):
    edges = [
        {"feats": ["f", v], "rule": f"[X] ||| s ||| {' '.join(words)}"} for words, v in entries
    ]
    return [json.dumps({"edges": edges, "node": {"in_edges": list(range(len(edges)))}}, indent=1)]


@pytest.mark.parametrize("writer", [as_nbest, as_plf, as_moses_hypergraph, as_cdec_forest])
def test_candidates_read_back_as_written(write, writer):
    for rng in map(random.Random, range(25)):
        entries = [
            ([f"n{n}", *(token(rng) for _ in range(rng.randint(0, 4)))], rng.uniform(-9, 9))
            for n in range(rng.randint(1, 5))
        ]
        (forest,) = read_forests(write("file", *writer(entries)), weights=[write("w", "f 1")])
        assert dict(forest.best(9)) == pytest.approx({" ".join(w): v for w, v in entries}, abs=1e-5)


def test_weights_runs_and_judgements_read_back_as_written(write):
    for rng in map(random.Random, range(25)):
        values = {token(rng): rng.gauss(0, 1) * 10 ** rng.randint(-12, 3) for _ in range(5)}
        ini, sparse = moses_lines(Weights(values), None, sparse_path=write("sparse"))
        write("sparse", *sparse)
        for lines in (cdec_lines(values), ini):
            assert read_weights([write("w", *lines)]).values == values
        query = token(rng)
        assert read_run(write("r", *run_lines([(query, values.items())]))) == {query: values}
        grades = {document: rng.randint(-1, 4) for document in values}
        for row in ("{} 0 {} {}", "{}\t{}\t{}"):
            lines = [row.format(query, *judgement) for judgement in grades.items()]
            assert read_qrels(write("q", *lines)) == {query: grades}


@pytest.mark.parametrize("name", FUZZ["TARGETS"])
def test_mutated_input_gives_a_result_or_our_own_error(tmp_path, name):
    accepted = {FUZZ["try_one"](name, seed, tmp_path / "input") for seed in range(150)}
    assert accepted == {True, False}
