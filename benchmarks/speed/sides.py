"""Run one side of a comparison in a process of its own. The peers' environment has no gclr, so this needs none."""

import json
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[2]
Figures = dict[str, Any]


def timed(command: Sequence[object], environment: Mapping[str, str], checkout: Path = CHECKOUT) -> float:
    """The seconds of a whole process. Its output is shown only if it fails."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        status = subprocess.call(list(map(str, command)), stdout=log, stderr=log, cwd=checkout, env=environment)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            raise SystemExit(f"{log.read()[-6000:]}\nThis failed: {' '.join(map(str, command))}")
    return seconds


def run_side(python: Path, function: str, environment: Mapping[str, str], /, **arguments: Any) -> Figures:
    """What `module:function` of this package returns, and the `process_seconds` of the process that ran it."""
    with tempfile.NamedTemporaryFile() as answer:
        call = [function, json.dumps(arguments, default=str), answer.name]
        seconds = timed([python, "-m", "benchmarks.speed.sides", *call], environment)
        return json.loads(Path(answer.name).read_text()) | {"process_seconds": seconds}


if __name__ == "__main__":
    _, name, keywords, file = sys.argv
    Path(file).write_text(json.dumps(pkgutil.resolve_name(f"benchmarks.speed.{name}")(**json.loads(keywords))))
