"""The time of `gclr cluster` on 200 rows with TF-IDF and no model, beside that of another checkout."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.generated import planted_graph


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("other", type=Path, help="A checkout of an older gclr.")
    options.add_argument("--repeats", type=int, default=5)
    arguments = options.parse_args()

    seconds: dict[Path, list[float]] = {Path(__file__).parents[1]: [], arguments.other: []}
    with tempfile.TemporaryDirectory() as scratch:
        planted_graph(nodes=200, classes=4).tables()[0][["id", "text"]].to_csv(
            rows := f"{scratch}/rows.csv", index=False
        )
        for _ in range(arguments.repeats):
            for checkout, own in seconds.items():
                chosen = ["--encoder", "tfidf", "--model", "none", "--out", tempfile.mkdtemp(dir=scratch)]
                command, started = [sys.executable, "-m", "gclr", "cluster", rows, *chosen], time.perf_counter()
                subprocess.run(command, cwd=checkout, capture_output=True, check=True)
                own.append(time.perf_counter() - started)
    ours, theirs = map(median, seconds.values())
    print(f"{ours:.1f} s against {theirs:.1f} s: {ours / theirs:.2f} of its time.")


if __name__ == "__main__":
    main()
