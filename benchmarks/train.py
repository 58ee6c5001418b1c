"""Times `monitor train` beside scikit-learn's Perceptron, and measures each learner's accuracy.

python -m benchmarks.train [--rows 1000000] [--columns 8]
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import numpy as np
import pyarrow as pa
from pyarrow import csv
from sklearn.linear_model import Perceptron

from monitor.compiled import Floats
from monitor.offline.training import Examples, Recipe, Training
from monitor.settings.learning import LEARNERS

PEER_SCRIPT = """
import sys, numpy, pyarrow.csv
from sklearn import linear_model, pipeline, preprocessing
*x, y = pyarrow.csv.read_csv(sys.argv[1]).columns
x, y = numpy.column_stack(x), y.to_numpy()
model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Perceptron())
print(model.fit(x, y).score(x, y))
"""


def examples(problem: str, rows: int, columns: int = 2, seed: int = 0) -> Examples:
    random = np.random.default_rng(seed)
    x, direction = random.normal(size=(rows, columns)), random.normal(size=columns)
    distance: Floats = x @ direction / np.linalg.norm(direction) + 0.3
    truth = {
        "line": distance,
        "flipped": distance * np.where(random.random(rows) < 0.1, -1, 1),
        "overlap": distance + random.logistic(0, 0.5, rows),
        "xor": x[:, 0] * x[:, 1],
    }[problem]
    names = [f"x{j}" for j in range(columns)]
    return Examples.labelled(names, x, np.where(truth > 0, 1, -1).astype(np.int8))


def cpu_seconds(work: Callable[[], object]) -> float:
    def clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = clock()
    work()
    return clock() - start


def compare(title: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    runs = [(cpu_seconds(ours), cpu_seconds(theirs)) for _ in range(4)][1:]
    mine, peer = map(median, zip(*runs, strict=True))
    print(f"{title:<52}{mine:>7.2f} s{peer:>12.2f} s{peer / mine:>8.1f}×")


def speed(rows: int, columns: int) -> None:
    data = examples("flipped", rows, columns)
    print(f"{f'CPU time, {rows:,} rows of {columns} columns':<52}{'train':>9}{'scikit-learn':>14}")
    compare(
        "Fit, classic, 5 epochs in order on both sides",
        partial(Training, data, Recipe(learner="classic", features="raw", epochs=5)),
        partial(Perceptron(max_iter=5, tol=None, shuffle=False).fit, data.x, data.y),
    )
    compare(
        "Fit, each side's defaults",
        partial(Training, data, Recipe()),
        partial(Perceptron().fit, data.x, data.y),
    )
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "rows.csv"))
        csv.write_csv(pa.table([*data.x.round(4).T, data.y], [*data.names, "label"]), path)
        run = partial(subprocess.run, check=True, capture_output=True)
        compare(
            "Whole program on a CSV file, each side's defaults",
            partial(run, [sys.executable, "-m", "monitor", "train", path, "--label", "label"]),
            partial(run, [sys.executable, "-c", PEER_SCRIPT, path]),
        )


def accuracy() -> None:
    problems = ("line", "flipped", "overlap", "xor")
    print("\nTest accuracy after one pass over 3,000 rows, mean of 5 seeds")
    print(" " * 20, *(f"{problem:>8}" for problem in problems))
    calibration = []
    for learner in LEARNERS:
        recipe, cells = Recipe(learner=learner, epochs=1, test_split=0.9), []
        for problem in problems:
            tables = (examples(problem, 30_000, seed=seed) for seed in range(5))
            reports = [Training(table, recipe).report() for table in tables]
            cells.append(f"{np.mean([report['test_accuracy'] for report in reports]):>8.3f}")
            if (learner, problem) == ("logistic", "overlap"):
                calibration = [report["test_calibration_error"] for report in reports]
        print(f"{learner:<20}", *cells)
    print(f"Calibration error of logistic on overlap: {np.mean(calibration):.3f}")


@click.command()
@click.option("--rows", default=1_000_000)
@click.option("--columns", default=8)
def main(rows: int, columns: int) -> None:
    speed(rows, columns)
    accuracy()


if __name__ == "__main__":
    main()
