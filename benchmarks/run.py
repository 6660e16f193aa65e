"""Measure every ratio, print a table, and write benchmarks/out/results.json.

Name parts, such as dialog or serving, to measure only those; the other results are kept.
"""

import argparse
import importlib
from pathlib import Path

from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import write_json

RESULTS = Path(__file__).parent / "out" / "results.json"
HALVES = ("dialog", "pretrained", "memory", "clir", "serving", "service_load")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("halves", nargs="*", default=HALVES)
    results = read_json(RESULTS) if RESULTS.exists() else {}
    for half in parser.parse_args().halves:
        if half not in HALVES:
            parser.error(f"{half} is not one of {', '.join(HALVES)}")
        results |= importlib.import_module(half).measure()
        write_json(RESULTS, results)

    print(f"{'':20}{'ratio':>8}{'target':>10}")
    for name, result in results.items():
        ratio, target, higher = result["ratio"], result["target"], result["higher_is_better"]
        met = (ratio >= target if higher else ratio <= target) and result.get("counts", True)
        bound = f"{'>=' if higher else '<='} {target:g}"
        print(f"{name:20}{ratio:8.2f}{bound:>10}  {'met' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
