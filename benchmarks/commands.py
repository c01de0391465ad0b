"""The seconds of every command, from the shell and from Python, on more and more rows. No model is called."""

import argparse
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import gclr
from benchmarks.generated import planted_parts
from benchmarks.harness import print_header, print_row
from benchmarks.speed.sides import timed

Step = tuple[str, str, list[Any], dict[str, Any]]  # a title, the command, its arguments and its options


def steps(table: pd.DataFrame, folder: Path, encoder: str | None) -> Iterator[Step]:
    """Each relies on the ones before it. The last twentieth of the rows comes later, and the labels are the answers."""
    old, new, one, answers = (folder / f"{name}.parquet" for name in ("old", "new", "one", "answers"))
    count, texts, run = len(table) * 20 // 21, table[["id", "text"]], folder / "labels"
    for file, rows in (
        (old, texts[:count]),
        (new, texts[count:]),
        (one, texts[-1:]),
        (answers, table[["id", "label"]]),
    ):
        rows.to_parquet(file)
    (codebook := folder / "codebook.yaml").write_text(f"classes: {sorted(set(table.label))}")
    cache = {"cache": folder / "cache"}
    shared = cache | ({"encoder": encoder} if encoder else {})
    clustering, labelling = shared | {"model": "none"}, shared | {"codebook": codebook, "answers": answers}
    yield "`cluster`, the first run", "cluster", [old], clustering | {"out": folder / "topics"}
    yield "The same command again", "cluster", [old], clustering | {"out": folder / "topics"}
    yield "`cluster -k 10`, texts cached", "cluster", [old], clustering | {"out": folder / "ten", "k": 10}
    yield "`label`", "label", [old], labelling | {"out": run, "budget": min(count // 10, 2000)}
    yield "`label --target 0.9`", "label", [old], labelling | {"out": folder / "proven", "target": 0.9}
    yield "`explain`", "explain", [run, table.id[0]], {}
    yield "`assign`, one document", "assign", [run, one], cache | {"out": folder / "assigned.parquet"}
    yield "`update`, 5% more", "update", [run, new], cache | {"out": folder / "updated"}
    yield "`export`", "export", [run, old], {"out": folder / "export.csv"}
    yield "`review`", "review", [run], {"count": 50, "out": (sheet := folder / "sheet.csv")}
    table[table.id.isin(pd.read_csv(sheet, dtype=str).id)][["id", "label"]].to_csv(sheet, index=False)
    yield "`correct`", "correct", [run, sheet], {}
    yield "`rename`", "rename", [run, "0", "Another name"], {}
    yield "`split`", "split", [folder / "ten", "0"], {}


def in_the_shell(command: str, arguments: list[Any], options: dict[str, Any]) -> float:
    flags = [each for name, value in options.items() for each in (f"{'-' * min(len(name), 2)}{name}", value)]
    return timed([sys.executable, "-m", "gclr", command, *arguments, *flags], os.environ)


def in_python(command: str, arguments: list[Any], options: dict[str, Any]) -> float:
    function, started = getattr(gclr, command), time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument(
        "table", nargs="?", help="A Parquet file of id, text and label. Without one, they are generated."
    )
    options.add_argument("--rows", type=int, nargs="+", default=[200, 20_000])
    options.add_argument("--encoder")
    options.add_argument("--shell-only", action="store_true")
    chosen = options.parse_args()
    warnings.simplefilter("ignore", gclr.GclrWarning)

    for rows in chosen.rows:
        if chosen.table:
            table = pd.read_parquet(chosen.table).sample(rows * 21 // 20, random_state=0)
        else:
            table = pd.concat(part.to_pandas() for part, _ in planted_parts(rows * 21 // 20, 10))
        table = table.astype({"id": str, "label": str}).reset_index(drop=True)
        doors = [in_the_shell] if chosen.shell_only else [in_the_shell, in_python]
        print_header(f"{rows:,} rows", *["Shell", "Python"][: len(doors)])
        with tempfile.TemporaryDirectory() as scratch:
            each = [steps(table, Path(tempfile.mkdtemp(dir=scratch)), chosen.encoder) for _ in doors]
            for same in zip(*each, strict=True):
                print_row(same[0][0], *(f"{door(*step[1:]):.1f}" for door, step in zip(doors, same, strict=True)))


if __name__ == "__main__":
    main()
