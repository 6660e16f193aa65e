"""Import the slow libraries once, then run each command in a fork, which saves it 5 s.

A command runs its own script, with its own arguments, folder, environment and streams. Nothing of
mlcl's is loaded beforehand. The server ends with its standard input.
"""

import contextlib
import gc
import importlib
import json
import logging
import os
import runpy
import select
import signal
import socket
import sys

LIBRARIES = ("fairseq", "torch._dynamo", "numba", "scipy.stats", "sacremoses")


def serve(address):
    for name in LIBRARIES:
        importlib.import_module(name)
    runpy.run_path(os.path.join(os.path.dirname(__file__), "quick_configs.py"))["install"]()
    logging.root.handlers.clear()  # fairseq set these, and each command sets its own first
    logging.root.setLevel(logging.WARNING)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.create_server(address, family=socket.AF_UNIX)
    print("ready", flush=True)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                become_the_caller(connection)
                caller, status = os.getpid(), run_script()
                sys.stdout.flush()
                sys.stderr.flush()
                if os.getpid() == caller:  # and not a recipe's keeper
                    with contextlib.suppress(BrokenPipeError):
                        connection.send(bytes([status]))
                os._exit(status)


def become_the_caller(connection):
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv, folder, environment = json.loads(connection.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)


def run_script():
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        return 1
    return 0


if __name__ == "__main__":
    serve(sys.argv[1])
