"""A program that uses all of the Python interface, and prints what changed in its process.

Its arguments are the unpacked version-1 fixtures of dialogue and of retrieval.
"""

import csv
import gc
import json
import locale
import logging
import multiprocessing
import os
import random
import signal
import sys
import threading
import warnings
from pathlib import Path


def process_state():
    root = logging.getLogger()
    return {
        "hooks": (sys.excepthook, sys.unraisablehook, threading.excepthook, warnings.showwarning),
        "streams": [(stream, stream.encoding) for stream in (sys.stdin, sys.stdout, sys.stderr)],
        "logging": (root.level, root.handlers[:], root.manager.disable, logging.getLoggerClass()),
        "warnings": warnings.filters[:],
        "environment": dict(os.environ),
        "paths": (sys.path[:], os.getcwd()),
        "random": hash(random.getstate()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "limits": (sys.getrecursionlimit(), csv.field_size_limit(), gc.isenabled()),
        "locale": locale.setlocale(locale.LC_ALL),
        "start method": multiprocessing.get_start_method(allow_none=True),
    }


def library_state():
    import numpy
    import torch

    return {
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "numpy's random": (
            hash(numpy.random.get_state()[1].tobytes()),
            numpy.random.get_state()[2],
        ),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "torch's random": hash(torch.get_rng_state().numpy().tobytes()),
    }


def use_dialogue(stored):
    from mlcl_plugins.api import Calibrator, Responder, evaluate_responses

    helpers = {"mmi_path": stored / "mmi.pt", "rerank_path": stored / "calibrator.pt"}
    responses = Responder(stored / "model.pt", beam=2, **helpers).respond(["What of tea?"])
    Calibrator(stored / "rated.pt").score([("What of tea?", responses[0])])
    evaluate_responses(responses, ["Tea is great."], queries=["What of tea?"])
    evaluate_responses(["天气很好"], ["今天天气很好"])


def use_retrieval(stored):
    from mlcl_plugins.api import Retriever, evaluate_runs, read_forests

    hits = Retriever(stored / "data", stored / "model.pt").search("Mutter")
    (stored / "qrels.csv").write_text('query,document,grade\n"q",nut,1\n')
    evaluate_runs(stored / "qrels.csv", {"ours": {"q": dict(hits)}})
    for forest in read_forests(stored / "dev.candidates"):
        forest.best(2)


def main(dialogue, retrieval, *, has_libraries):
    def state():
        return process_state() | (library_state() if has_libraries else {})

    state()  # the host's own imports
    before = state()
    use_retrieval(retrieval)
    use_dialogue(dialogue)
    after = state()
    changed = {
        name: repr((before[name], now)) for name, now in after.items() if now != before[name]
    }
    print(json.dumps(changed))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), has_libraries="--has-libraries" in sys.argv)
