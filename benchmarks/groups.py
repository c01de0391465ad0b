"""`cluster` without `-k` and without a model, at one level and at two: the K that it chooses, and the NMI."""

from pathlib import Path

import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

import gclr
from benchmarks.harness import parser, print_header, print_row


def main() -> None:
    options = parser(__doc__, seeds=1)
    options.add_argument(
        "graphs", nargs="+", type=Path, help="Folders whose nodes.parquet has `label`, perhaps `parent`."
    )
    print_header("K / NMI", "Classes", "One level", "Fine", "Broad")
    for folder in options.parse_args().graphs:
        truth = pd.read_parquet(folder / "nodes.parquet")
        one, two = (gclr.cluster(folder, model="none", levels=levels).assignments for levels in (1, 2))
        pairs = ((truth.label, one.label), (truth.label, two.label), (truth.get("parent", truth.label), two.parent))
        cells = (f"{found.nunique()} / {100 * normalized_mutual_info_score(own, found):.1f}" for own, found in pairs)
        print_row(folder.name, truth.label.nunique(), *cells)


if __name__ == "__main__":
    main()
