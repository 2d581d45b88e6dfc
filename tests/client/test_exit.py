"""What a command prints as its process ends."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

# PyTorch's usual build loads Triton as soon as a network is trained.
COMMAND = """
from sleepstream.cli import app, main

@app.command()
def load():
    import triton

main()
"""


@pytest.mark.skipif(not find_spec("triton"), reason="PyTorch's CPU build has no Triton")
def test_a_command_that_loaded_triton_reports_no_leaks():
    result = subprocess.run([sys.executable, "-c", COMMAND, "load"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
