"""Times a command as a user would run it."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

WORK = Path("outputs/benchmarks").resolve()


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float


def reference_data() -> Path:
    if not (folder := os.environ.get("LITTERMAP_REFERENCE_DATA")):
        sys.exit("Set LITTERMAP_REFERENCE_DATA to the folder of reference data.")
    return Path(folder).resolve()


def littermap(*arguments, environment=None) -> Cost:
    command = [Path(sys.executable).with_name("littermap"), *map(str, arguments)]
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env=os.environ | (environment or {})
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e9)
