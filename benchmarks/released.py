"""The last release, taken from git history and run on this environment's libraries, as a baseline."""

import compileall
import subprocess
import sys
from functools import cache

from tests.support import ROOT

VERSION, COMMIT = "0.2.0", "a51a6d9"
FOLDER = ROOT / "build" / VERSION
_TRAIN = """
import pathlib, shutil, sys
from benchmarks import workloads
shutil.copy(workloads.journeys().settings["dropout_model"], pathlib.Path(sys.argv[1], "dropout.json"))
pathlib.Path(sys.argv[1], "diary.json").write_bytes(workloads.diaries().models[0].encode())
"""


@cache
def python():
    """The command that runs Python on the release's code."""
    if not FOLDER.exists():
        FOLDER.mkdir(parents=True)
        archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", FOLDER], input=archive, check=True)
        # Or the `tests` package that a dependency installs would be found first.
        (FOLDER / "tests" / "__init__.py").touch()
        compileall.compile_dir(FOLDER, quiet=1)
    return ["env", f"PYTHONPATH={FOLDER}/libs:{FOLDER}/services:{FOLDER}", sys.executable, "-P"]


def model(name):
    """The file of a model that the release trained on its own benchmark's simulated users."""
    if not (FOLDER / "diary.json").exists():
        subprocess.run([*python(), "-c", _TRAIN, FOLDER], check=True)
    return FOLDER / f"{name}.json"
