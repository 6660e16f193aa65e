"""Two writers on one output, and a kill at a random moment: the result must be whole each time.

The folder is a bundle, and the file a fused run. A kill falls at a random moment after the writing
has begun, since one before that proves nothing.
"""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from _clir_commands import ROOT, environment, run

Command = Callable[[int, Path], list[str]]  # writes the nth of three different results to a path


def bundle_command(work: Path) -> Command:
    shutil.unpack_archive(ROOT / "tests/workflows/clir/bundle-1.zip", work)
    for n in range(3):
        texts = ({"_id": f"d{k}", "text": f"pliers {n} size {k % 97}"} for k in range(3000))
        (work / f"{n}.jsonl").write_text("".join(json.dumps(text) + "\n" for text in texts))
    start = ["mlcl", "clir", "bundle", f"{work}/embedded"]
    return lambda n, out: [*start, "--documents", f"{work}/{n}.jsonl", "--out", str(out)]


def fuse_command(work: Path) -> Command:
    (work / "qrels").write_text("q0 0 d1 1\n")
    for name in ("dev1", "dev2"):
        (work / name).write_text("q0 Q0 d1 1 2 x\nq0 Q0 d2 2 1 x\n")
    for n in range(3):
        lines = (f"q{k // 500} Q0 d{n}-{k} 1 {k} x\n" for k in range(20_000))
        (work / f"{n}.trec").write_text("".join(lines))
    start = ["mlcl", "clir", "fuse", "--qrels", f"{work}/qrels"]
    return lambda n, out: [
        *start,
        *("--run", f"{work}/dev1", f"{work}/{n}.trec"),
        *("--run", f"{work}/dev2", f"{work}/{n}.trec"),
        *("--out", str(out)),
    ]


def content(path: Path) -> dict[Path, bytes]:
    files = [path, *path.rglob("*")]
    return {file.relative_to(path): file.read_bytes() for file in files if file.is_file()}


def started(command: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment())


def wait_for_writing(process: subprocess.Popen[str], out: Path, since: int) -> None:
    while process.poll() is None:
        try:
            if out.with_name(f".{out.name}.writing").stat().st_mtime_ns > since:
                return
        except FileNotFoundError:
            pass
        time.sleep(0.001)


def trials(command: Command, work: Path, times: int) -> Counter[str]:
    results, durations = [], []
    for n in range(3):
        process = started(command(n, work / f"result{n}"))
        wait_for_writing(process, work / f"result{n}", 0)
        begun = time.monotonic()
        while process.poll() is None and not (work / f"result{n}").exists():
            time.sleep(0.001)
        durations.append(time.monotonic() - begun)
        message = process.communicate()[1]
        assert not process.returncode, message
        results.append(content(work / f"result{n}"))
    assert results[0] != results[1] != results[2] != results[0]
    out, chance, outcomes = work / "place" / "out", random.Random(0), Counter[str]()

    def restore_old() -> None:
        if out.is_dir():
            shutil.rmtree(out)
        out.parent.mkdir(exist_ok=True)
        old = work / "result0"
        (shutil.copytree if old.is_dir() else shutil.copy)(old, out)

    for _ in range(times):
        restore_old()
        writers = {n: started(command(n, out)) for n in (1, 2)}
        said = {n: writer.communicate()[1] for n, writer in writers.items()}
        winners = [results[n] for n, writer in writers.items() if not writer.returncode]
        refused = sum("another process is writing" in message for message in said.values())
        is_whole = content(out) in winners and len(winners) + refused == 2
        how = "one refused" if refused else "one after the other"
        outcomes[f"two writers, {how}" if is_whole else "BROKEN"] += 1

    for _ in range(times):
        restore_old()
        now = time.time_ns()
        process = started(command(1, out))
        wait_for_writing(process, out, now)
        time.sleep(chance.uniform(0, 1.5 * min(durations)))
        process.kill()
        process.communicate()
        found = content(out)
        which = "old" if found == results[0] else "new"
        outcomes[f"killed, the {which} result" if found in results[:2] else "BROKEN"] += 1

    run(*command(1, out))
    outcomes["leftovers after the next run"] = len(list(out.parent.iterdir())) - 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=20)
    times = parser.parse_args().times
    for name, make in (("clir bundle", bundle_command), ("clir fuse", fuse_command)):
        with tempfile.TemporaryDirectory() as work:
            outcomes = trials(make(Path(work)), Path(work), times)
        print(name, dict(outcomes), flush=True)
        if outcomes["BROKEN"] or outcomes["leftovers after the next run"]:
            raise SystemExit(1)


if __name__ == "__main__":
    main()
