"""What `label --target` asks, beside BARGAIN's cascade on logistic regression with the same guarantee."""

from pathlib import Path

import numpy as np
from BARGAIN import BARGAIN_A, Oracle, Proxy
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import parser, print_header, print_row
from benchmarks.labelled_set import LabelledSet, open_set
from gclr.evidence.proof import RISK

_TRAINING_SHARES = (0.05, 0.1, 0.15, 0.2, 0.3)  # the cascade is given the best of these, in hindsight
_CASCADE_SEEDS = 5


def cascade(data: LabelledSet, target: float, share: float, seed: int) -> float:
    """The share of nodes asked. Its training nodes are right, so the others have a lower target."""
    documents, said = data.embeddings[0], data.best_answers.astype(str)
    known, rest = np.split(np.random.default_rng(seed).permutation(len(said)), [int(share * len(said))])
    model = LogisticRegression(C=10, max_iter=500).fit(documents[known], said[known])
    guesses, confidence = model.predict(documents), model.predict_proba(documents).max(1)
    proxy, oracle = Proxy(verbose=False, max_workers=1), Oracle(verbose=False, max_workers=1)
    proxy.proxy_func = lambda row: (guesses[row], confidence[row])
    oracle.oracle_func = lambda row, guess: (said[row] == guess, said[row])
    of_the_rest = 1 - (1 - target) * len(said) / len(rest)
    BARGAIN_A(proxy, oracle, of_the_rest, RISK, verbose=False, seed=seed).process(rest)
    return (len(known) + oracle.get_number_preds()) / len(said)


def main() -> None:
    options = parser(__doc__, seeds=34)
    options.add_argument("folder", type=Path, help="As for the suite.")
    options.add_argument("--sets", nargs="+", default=["cora", "wikispeedia", "banking77"])
    options.add_argument("--target", type=float, default=0.95)
    arguments = options.parse_args()
    print_header("Set", "Asked, %", "Its range", "Target met", "Agreement, %", "The cascade asks, %", "Times fewer")
    for name in arguments.sets:
        with open_set(arguments.folder, name) as data:
            runs = [data.label(seed, data.best_answers, target=arguments.target) for seed in range(arguments.seeds)]
            asked = 100 * np.array([each.llm_label.notna().mean() for each in runs])
            agreed = np.array([np.mean(each.label == data.best_answers) for each in runs])
            peer = 100 * min(
                np.mean([cascade(data, arguments.target, share, seed) for seed in range(_CASCADE_SEEDS)])
                for share in _TRAINING_SHARES
            )
        own = (f"{asked.mean():.1f}", f"{asked.min():.0f} to {asked.max():.0f}")
        met = f"{(agreed >= arguments.target).sum()} of {len(agreed)}"
        print_row(name, *own, met, f"{100 * agreed.mean():.1f}", f"{peer:.1f}", f"{peer / asked.mean():.2f}")


if __name__ == "__main__":
    main()
