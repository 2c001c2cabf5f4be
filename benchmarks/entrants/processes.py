"""Entrants that are timed as whole processes."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.lane import Trial

LOGITKIT = (Path(sys.executable).with_name("logitkit"),)
ARRAY_SCRIPT = (sys.executable, "-m", "benchmarks.entrants.array_script")
PANDAS_SCRIPT = (sys.executable, "-m", "benchmarks.entrants.pandas_script")


def process(*command: str | Path, read: Callable[[bytes], Any]) -> Trial:
    return Trial(lambda: subprocess.run(command, capture_output=True, check=True).stdout, read, starts_process=True)
