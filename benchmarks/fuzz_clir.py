"""Feed mutated files to every retrieval parser. Each must give a result or an InputError.

The tests run a few hundred inputs of this. Run it for longer with --seconds.
"""

import argparse
import contextlib
import io
import itertools
import math
import random
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mlcl_plugins.api import evaluate_runs, read_forests
from mlcl_plugins.clir.candidates.lists import ReaderContext
from mlcl_plugins.clir.candidates.reading import read_candidates
from mlcl_plugins.clir.candidates.weights import moses_lines, read_weights
from mlcl_plugins.clir.search.collection import read_ids, read_qrels, read_queries, read_texts
from mlcl_plugins.clir.search.runs import fuse, read_run
from mlcl_plugins.clir.tuning.pairs import Pairing
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.analyser import Analyser

SLOW_SECONDS = 2.0

_PIECES = [
    *b"""( ) , ' " \\ { } [ ] : = ; | ||| [0] [1] [9] |0-1| 0-0 5=9 @@ # - . e null true""".split(),
    *b"nan inf -inf 1e999 1e38 -1 0 0.5 999999999 1e308 -1e308 \\ud800 [weight] [weight-t]".split(),
    *(b" ", b"\t", b"\n", b"\r", b"\0", b"\xff", "²٣▁中".encode(), b"9" * 5000, b"[" * 3000),
]


def _candidates(path: Path) -> None:
    for forest in read_forests(path):
        numbers = [forest.log_z(), *(score for _, score in forest.best(3))]
        assert all(map(math.isfinite, numbers)) and forest.count_derivations() >= 1
        forest.best()[0][0].encode()
    reading = ReaderContext(sources=["das haus ist"], query_ids=["q"])
    pairing = Pairing(Analyser("de"), Analyser("en"), reading.names)
    for _, read in read_candidates(path, reading):
        pairing.add(read, "das haus ist")


def _weights(path: Path) -> None:
    weights = read_weights([path])
    assert all(map(math.isfinite, weights.values.values()))
    moses_lines(weights, path, sparse_path=Path("sparse"))


def _qrels(path: Path) -> None:
    result = evaluate_runs(read_qrels(path), {"run": {"q1": {"d1": 1.0}}})
    assert 0 <= result["run"]["ndcg"] <= 1


def _run(path: Path) -> None:
    fused = fuse([read_run(path)] * 2, [0.5, 0.5])
    assert all(0 <= score <= 1 for found in fused.values() for score in found.values())


TARGETS: dict[str, tuple[Callable[[Path], object], str]] = {
    "moses n-best": (
        _candidates,
        "0 ||| the |0-0| house |1-2| ||| lm: -3 -1 w= 2 ||| -4.5 ||| 0=0 1-2=1 ||| 0-0 1-1\n"
        "0 ||| a home ||| lm: -4 -2 w= 2 pl_1,1= 1 ||| -5\n2 ||| is ||| Glue=1 ||| -1\n",
    ),
    "fairseq": (
        _candidates,
        "S-0\tdas\nH-0\t-1.5\tth@@ e\nD-0\t-1.5\tthe\nP-0\t-1 -2 -1.5\nH-0\t-2\ta\nP-0\t-2 -2\n",
    ),
    "plf": (
        _candidates,
        "((('a',-0.5,1),('it\\'s',{'f':1.0,},2),),(('*EPS*',-1,'g=2',1),),)\n()\nplain text\n",
    ),
    "moses hypergraph": (
        _candidates,
        "# target ||| features ||| source-covered\n2 3\n# node 0\n1\n<s> |||  ||| 0\n2\n"
        "[0] a ||| total=-1 ||| 1\n[0] b [0] ||| total=-2 WT_x~y=1 ||| 1\n",
    ),
    "cdec forest": (
        _candidates,
        '{"rules":[1,"[X] ||| das ||| the ||| ||| 0-0",2,"[X] ||| [X,1] haus ||| [1] house"],'
        '"features":["total"],"edges":[{"tail":[],"feats":[0,-1],"rule":1}],'
        '"node":{"in_edges":[0]},"edges":[{"tail":[0],"feats":[0,-2.5],"rule":2}],'
        '"node":{"in_edges":[1]}}',
    ),
    "json lines": (_candidates, '{"id": 0, "text": "a b", "score": -1}\n{"id": 1, "text": ""}\n'),
    "moses.ini": (_weights, "[feature]\nLM a=b\n[weight]\nLM0= 1\nTM= 0.2 3\n[weight-l]\n0.5\n"),
    "cdec weights": (_weights, "# tuned\nGlue 0.5\nPhraseModel_1\t-1e-3\nInf -inf\n"),
    "trec qrels": (_qrels, "q1 0 d1 2\nq1 0 d2 0\nq2 0 d1 -1\n"),
    "beir qrels": (_qrels, "query-id\tcorpus-id\tscore\nq1\td1\t2\nq2\td2\t1\n"),
    "run": (_run, "q1 Q0 d1 1 2.5 tag\nq1 Q0 d2 2 -1e-3 tag\nq2 Q0 d1 1 0 tag\n"),
    "corpus": (
        lambda path: [text.encode() for _, _, text in read_texts(path, titles=True)],
        '{"_id": "d1", "title": "A", "text": "b c"}\n{"_id": 2, "text": "", "metadata": {}}\n',
    ),
    "queries": (read_queries, 'id,text\nq1,"ein, Haus"\nq2,zwei\n'),
    "ids": (read_ids, "q1\nq1\nq2\n"),
}


def mutate(content: bytes, rng: random.Random) -> bytes:
    tokens = re.findall(rb"[\w.+-]+|.", content, re.DOTALL)
    for _ in range(rng.choice((1, 1, 1, 2, 3, 6))):
        begin = rng.randrange(len(tokens) + 1)
        end = begin + rng.choice((0, 1, 1, 1, 2, 8, 100))
        elsewhere = rng.randrange(len(tokens) + 1)
        piece, copy = [rng.choice(_PIECES)], tokens[elsewhere : elsewhere + rng.randint(1, 12)]
        tokens[begin:end] = rng.choice(([], piece, piece, copy, tokens[begin:end] * 2))
    return b"".join(tokens)


def try_one(name: str, seed: int, path: Path) -> bool:
    """Whether the input was accepted."""
    parse, valid = TARGETS[name]
    content = mutate(valid.encode(), random.Random(f"{name} {seed}"))
    path.write_bytes(content)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            parse(path)
    except InputError:
        return False
    except Exception as error:
        error.add_note(f"{name}, seed {seed}: {content[:600]!r}")
        raise
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    tried = accepted = 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        for parse, valid in TARGETS.values():  # also compiles, which must not count as a hang
            path.write_text(valid, encoding="utf-8")
            parse(path)
        deadline = time.monotonic() + options.seconds
        for seed in itertools.count(options.first_seed):
            for name in TARGETS:
                start = time.process_time()
                accepted += try_one(name, seed, path)
                tried += 1
                assert time.process_time() - start < SLOW_SECONDS, f"{name}, seed {seed}: slow"
            if time.monotonic() > deadline:
                break
    print(f"{tried:,} inputs: {accepted:,} read, {tried - accepted:,} refused with a message")


if __name__ == "__main__":
    main()
