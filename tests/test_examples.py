import re
import subprocess
import sys

import pytest

from sleepstream.local.platform import environment
from tests.support import ROOT

PRINTS = {
    "diary.py": r"(after 2026-03-0\d: next night [+-]\d\.\d\d \(.+\)\n){7}",
    "journey.py": r"event 1 was refused: timestamp: .+\nrisk after module 1: \d+% \(.+\)\n",
    "kafka_diary.py": r"advice: .+\n",
    "live_recording.py": r"stages: W( [A-Z]+){28} NREM\n",
}


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example_runs_on_the_platform_and_prints_its_result(platform, example):
    command, variables = [sys.executable, example], environment(platform.settings)
    finished = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=90)
    assert re.fullmatch(PRINTS[example.name], finished.stdout), finished.stdout + finished.stderr
