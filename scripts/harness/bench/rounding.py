"""What ElGamal's coarser gradients cost in accuracy, against Paillier's."""

import math
import random
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from harness.bench import generate
from harness.bench.part import Report, Setup, markdown
from harness.integration import local
from harness.integration.datasets import Dataset, adult, credit, fate, held_out
from harness.integration.metrics import Metric, accuracy, auc, rmse

SEEDS = 5
GENERATED_ROWS, WIDTH = 3_000, 5


def run(setup: Setup, work: Path) -> Report:
    """Train and test on each data set with each cipher."""
    count = setup.size(GENERATED_ROWS)

    def generated(label: generate.Label) -> Dataset:
        return lambda _, folder: held_out(*generate.columns(folder, count, WIDTH, label), folder)

    def test(dataset: Dataset, metric: Metric, cipher: str, seed: int) -> float:
        settings = f"num_trees={setup.trees} cipher={cipher} --seed={seed}"
        with TemporaryDirectory(dir=work) as name:
            files = dataset(setup.data, Path(name))
            _, scored = local.train_and_score(
                setup.cofit, "secureboost", files, settings, Path(name)
            )
        return metric(scored)

    cases: list[tuple[str, Dataset, Metric]] = [
        ("Credit, AUC", credit, auc),
        ("Adult, AUC", adult, auc),
        ("Vehicle, four classes, accuracy", fate("vehicle_scale"), accuracy),
        (f"Log-normal labels, {count:,} rows, RMSE", generated(_log_normal), rmse),
        (f"Pareto noise, {count:,} rows, RMSE", generated(_pareto), rmse),
    ]
    rows = []
    for name, dataset, metric in cases:
        exact = test(dataset, metric, "paillier", 0)
        rounded = [test(dataset, metric, "elgamal", seed) for seed in range(SEEDS)]
        figures = (f"{each:.4f}" for each in (exact, fmean(rounded), min(rounded), max(rounded)))
        rows.append([name, *figures, f"{fmean(rounded) - exact:+.4f}"])
    header = [
        "On test rows",
        "Paillier",
        "ElGamal, mean",
        "Lowest",
        "Highest",
        "Mean less Paillier",
    ]
    about = (
        f"{setup.trees} rounds, other settings at their defaults. ElGamal runs with {SEEDS} seeds. "
        "Paillier runs once: nothing is sampled, so its model does not depend on the seed."
    )
    return Report(about, [markdown(header, rows)])


def _log_normal(signal: float, draw: random.Random) -> float:
    return math.exp(draw.gauss(signal, 1))


def _pareto(signal: float, draw: random.Random) -> float:
    """The noise has a mean, but no finite variance."""
    return 5 * signal + draw.paretovariate(1.5)
