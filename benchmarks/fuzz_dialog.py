"""Feed mutated files to the shared and the dialogue readers: fuzz_dialog.py [INPUTS [SEED]].

Each must give a result or our own error, promptly. Anything else ends the run with the input.
"""

import contextlib
import gzip
import io
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mlcl_plugins.dialog.data.exact import exact_line
from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.dialog.data.pairs import QualityScale, parse_stored_quality
from mlcl_plugins.dialog.data.vectors import read_vectors
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.workflows.dialog.evaluation.sheets import _read_sheet

SECONDS = 5
PIECES = [
    *(bytes([b]) for b in b'"\t,;|\n\r \\{}[]:-.e9\x00\xff'),
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"nan",
]


def _pairs(path: Path) -> None:
    scale, answers = QualityScale(), list(ChatLog(path).answers())
    for answer in answers:
        scale.check(answer.quality, "")
        "".join([*answer.row.fields.values(), exact_line(answer.pair)]).encode()
    for answer in answers:
        assert 0 <= (scale.value(answer.quality) or 0) <= 1


def _chats(path: Path) -> None:
    for answer in ChatLog(path, Reading(history=2, skip_bad=True)).answers():
        exact_line(answer.pair).encode()


_MESSAGES = '[{"role": "user", "content": [{"text": "a"}]}, {"from": "gpt", "value": "b"}]'
SAMPLES: list[tuple[str, str, Callable[[Path], object]]] = [
    ("p.tsv", 'query\tresponse\tquality\nhi\t"a ""b""\nc"\t3\n你好\tyes\tL2\n', _pairs),
    ("p.csv", '"a, b",c,0.5,d1\ne,"f\ng",1,d2\n', _pairs),
    ("p.jsonl", '{"query": "a", "response": "b\\n", "quality": 2.5, "x": [1]}\n', _pairs),
    ("m.jsonl", f'{{"messages": {_MESSAGES}, "label": true}}\n' * 2, _chats),
    ("c.json", f'[{{"history": [["a", "b"]], "chosen": {_MESSAGES}, "rejected": []}}]', _chats),
    ("t.csv", "dialogue,speaker,text\n1,a,b\n1,c,d\n2,a,e\n", _chats),
    ("t.txt", "text:a\tlabels:b|c\ntext:d\tlabels:e\tepisode_done:True\n", _chats),
    ("v.vec", "2 2\na 0.5 -1\nb 1e-3 2\n", lambda path: read_vectors(path, {"a"})),
    ("q.txt", "0.5\n-\n1\n", lambda path: [parse_stored_quality(t, "") for t in read_lines(path)]),
    ("s.csv", "item,query,response,rating\nitem1,a,b,2\n", lambda p: _read_sheet(p, {"item1": []})),
]


def mutate(content: bytes, chance: random.Random) -> bytes:
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content) + 1)
        piece = chance.choice([*PIECES, b"", content[:start]]) * chance.choice([1, 1, 1, 2, 300])
        content = content[:start] + piece[:20_000] + content[start + chance.randrange(4) :]
    return content


def fuzz(folder: Path, *, inputs: int, seed: int) -> Counter[str]:
    chance = random.Random(seed)
    outcomes: Counter[str] = Counter()
    for _ in range(inputs):
        name, text, read = chance.choice(SAMPLES)
        forms = [text.encode()] * 6 + [text.encode("utf-16"), gzip.compress(text.encode(), mtime=0)]
        content = mutate(chance.choice(forms), chance)
        (folder / name).write_bytes(content)
        start = time.process_time()
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # warnings
                read(folder / name)
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
        except Exception as error:
            raise AssertionError(f"{name}: {content[:2000]!r}") from error
        if time.process_time() - start > SECONDS:
            outcomes["slow"] += 1
            print(f"slow: {name}, {len(content):,} bytes: {content[:2000]!r}", flush=True)
    return outcomes


if __name__ == "__main__":
    given = [int(argument) for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        found = fuzz(Path(scratch), inputs=given[0] if given else 200_000, seed=sum(given[1:]))
    print(dict(found))
    sys.exit(bool(found["slow"]))
