"""Python runs this at start-up. It hands a slow command to server.py, and waits for its status."""

import os
import sys

words = [word for word in sys.orig_argv[1:] if word != "-P"]
program = os.path.basename(words[0]) if words else ""
is_slow = program.startswith(("fairseq-", "launcher.py")) or (
    program == "mlcl" and {"dialog", "clir", "recipe"} & {*words[1:2]}
)

if is_slow:
    import json
    import socket

    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ["MLCL_TEST_SOCKET"])
    socket.send_fds(connection, [b"."], [0, 1, 2])
    connection.sendall(json.dumps([words, os.getcwd(), dict(os.environ)]).encode() + b"\n")
    status = connection.recv(1)
    os._exit(status[0] if status else 1)
