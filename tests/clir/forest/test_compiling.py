import os
import shutil
import subprocess
import sys

from commands import ROOT

SCRIPT = """
import importlib, pathlib, mlcl_plugins

assert pathlib.Path(mlcl_plugins.__file__).parents[1] == pathlib.Path.cwd()
for path in pathlib.Path("mlcl_plugins").rglob("*.py"):
    if any(word in path.read_text("utf-8") for word in ("@compiled", "@njit", "@numba")):
        importlib.import_module(".".join(path.with_suffix("").parts))
from mlcl_plugins.double import double
print(double(21), len(double.dispatcher.signatures))
"""
DOUBLE = """
from mlcl_plugins.clir.forest.compiling import compiled
double = compiled()(lambda number: 2 * number)
"""


def test_the_loops_run_with_a_read_only_install_and_home(tmp_path):
    package = tmp_path / "mlcl_plugins"
    shutil.copytree(ROOT / package.name, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "double.py").write_text(DOUBLE)
    # Permissions would not stop root. A file in the place of a folder stops everyone.
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | nowhere, capture_output=True, text=True
    )
    assert done.stdout == "42 1\n", done.stderr
