"""`monitor replay` on a large CSV file, beside river's scaler and perceptron on the same file.

    python benchmarks/replay.py [--rows 10000000] [--machines 1]

Speeds are rows per CPU-second. Replay's includes starting Python and reading the file.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

PEER_ROWS = 300_000
"""river's speed does not depend on the length, so it gets the start of the file."""


def write_table(path: Path, rows: int, machines: int) -> None:
    """A reading a second from each machine, and five minutes of high vibration a day."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write(f"time,{'machine,' * (machines > 1)}temperature,vibration,label\n")
        for start in range(0, rows, 100_000):
            second, machine = np.divmod(np.arange(start, min(start + 100_000, rows)), machines)
            fault = second % 86_400 >= 86_100
            columns = [
                (np.datetime64("2026-01-05T00:00:00") + second).astype(str),
                *[machine] * (machines > 1),
                rng.normal(60, 0.5, len(second)).round(2),
                rng.normal(2 + fault, 0.1).round(3),
                fault.astype(int),
            ]
            csv.writer(file).writerows(zip(*(column.tolist() for column in columns), strict=True))


def replay(path: Path, *options: str) -> tuple[float, float]:
    """Rows per CPU-second, and peak megabytes."""
    command = [sys.executable, "-m", "monitor", "replay", str(path), "--json", *options]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert child.stdout
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"this failed: {' '.join(command)}")
    return json.loads(printed)["readings"] / (
        usage.ru_utime + usage.ru_stime
    ), usage.ru_maxrss / 1024


def river(path: Path) -> float:
    from river import linear_model, preprocessing

    scaler, perceptron = preprocessing.StandardScaler(), linear_model.Perceptron()
    began, rows = time.process_time(), 0
    with path.open() as file:
        for row in islice(csv.DictReader(file), PEER_ROWS):
            x = {name: float(row[name]) for name in ("temperature", "vibration")}
            scaler.learn_one(x)
            x = scaler.transform_one(x)
            perceptron.predict_one(x)
            perceptron.learn_one(x, row["label"] == "1")
            rows += 1
    return rows / (time.process_time() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--machines", type=int, default=1)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = Path(folder, "history.csv")
        write_table(path, 100_000, 1)
        replay(path, "--label", "label")  # compiles, if this is the first run
        write_table(path, arguments.rows, arguments.machines)
        results = {"replay": replay(path), "replay --label": replay(path, "--label", "label")}
        peer = river(path)
    print(f"{'river':16}{peer:12,.0f} rows/s")
    for name, (speed, memory) in results.items():
        print(f"{name:16}{speed:12,.0f} rows/s {speed / peer:6.1f}× {memory:6.0f} MB")


if __name__ == "__main__":
    main()
