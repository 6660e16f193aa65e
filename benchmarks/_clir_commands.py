"""Run the commands that the retrieval benchmarks time."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Finished(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    peak_gib: float  # of the largest process, with the pages of its mapped files


def environment() -> dict[str, str]:
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*command: object) -> Finished:
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=environment(),
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{output[-3000:]}")
    seconds = time.perf_counter() - start
    return Finished(output, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)


def convert(name: str, data: Path, out: Path, *options: object) -> Path:
    """Convert a public corpus, once."""
    if not out.exists():
        script = ROOT / "preprocess" / f"{name}.py"
        run(sys.executable, script, "--source", data / name, "--out", out, *options)
    return out


def news(data: Path, *, mix: bool = False) -> list[object]:
    """The options that give German and English news to the embedded translator, or a mixture."""
    sources = sorted((data / "news-de-en").glob("*.deu.gz"))
    pairs = ((path, path.with_name(path.name.replace(".deu.", ".eng."))) for path in sources)
    parallel = (word for pair in pairs for word in ("--parallel", *pair))
    return ["--query-lang", "de", "--mix" if mix else "--no-mix", *parallel]
