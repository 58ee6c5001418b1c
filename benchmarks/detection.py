"""Alarms on public machine data, beside a 3σ rule and river's classifiers.

    python benchmarks/detection.py FOLDER

FOLDER holds skab/*/*.csv, cmapss/train_FD001.txt, ims/*.csv, and nab/*.csv with
nab/combined_windows.json. A detector learns the truth only from an operator, who speaks after each
experiment: a verdict on its five longest alarms, and a report of each fault that they missed.
"""

import argparse
import csv
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
from river import linear_model, preprocessing, tree

from monitor import Engine, Message, Settings

START = 1.8e9
ENGINE_SENSORS = (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)
LAST_CYCLES = 30


@dataclass
class Run:
    machine: str
    ts: np.ndarray
    names: list
    values: np.ndarray
    faulty: np.ndarray

    def rows(self):
        return [dict(zip(self.names, row, strict=True)) for row in self.values.tolist()]


def stretches(flags):
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


class Monitor:
    """A detector has `watch`, which gives the rows under each kind of notice, and `hear`."""

    def __init__(self, warmup):
        self.engine = Engine(Settings.model_validate({"profiles": {"default": {"warmup": warmup}}}))
        self.open, self.ids = {}, {}

    def watch(self, run):
        times, topic = run.ts.tolist(), f"monitor/reading/{run.machine}"
        bodies = [{"ts": ts, **row} for ts, row in zip(times, run.rows(), strict=True)]
        row_at = {ts: i for i, ts in enumerate(times)}
        self.ids = {
            kind: np.full(len(times), self.open.get((run.machine, kind), ""), object)
            for kind in ("learned", "drift")
        }
        for event in self._feed(topic, bodies, times):
            self.ids[event["kind"]][row_at[event["ts"]] :] = self.open[run.machine, event["kind"]]
        return self.ids["learned"] != "", self.ids["drift"] != ""

    def hear(self, run, start, end, faulty, verdict):
        span = {"from": run.ts[start], "to": run.ts[end - 1]}
        target = {"alarm_id": self.ids["learned"][start]} if verdict else span
        topic = f"monitor/feedback/{run.machine}"
        list(self._feed(topic, [target | {"label": bool(faulty)}], [float(run.ts[-1])]))

    def _feed(self, topic, bodies, times):
        pairs = zip(bodies, times, strict=True)
        for out in self.engine.feed([Message(topic, json.dumps(b).encode(), t) for b, t in pairs]):
            event = json.loads(out.payload)
            if "/alarm/" in out.topic and event["kind"] in self.ids:
                raised = event["event"] == "raised"
                self.open[event["machine"], event["kind"]] = event["alarm_id"] * raised
                yield event


class ThreeSigma:
    def __init__(self, warmup):
        self.warmup, self.normal = warmup, {}

    def watch(self, run):
        first = run.values[: self.warmup]
        mean, sigma = self.normal.setdefault(run.machine, (first.mean(0), first.std(0)))
        return (abs(run.values - mean) > 3 * sigma).any(1), np.zeros(len(run.ts), bool)

    def hear(self, run, start, end, faulty, verdict):
        pass


def river(make):
    class River:
        """One classifier, and a scaler for each machine. Warm-ups are taught as healthy."""

        def __init__(self, warmup):
            self.warmup, self.model = warmup, make()
            self.scalers, self.seen = defaultdict(preprocessing.StandardScaler), defaultdict(int)

        def watch(self, run):
            scaler, alarm, self.rows = self.scalers[run.machine], [], []
            for row in run.rows():
                scaler.learn_one(row)
                self.rows.append(x := scaler.transform_one(row))
                self.seen[run.machine] += 1
                if warming := self.seen[run.machine] <= self.warmup:
                    self.model.learn_one(x, False)
                alarm.append(not warming and bool(self.model.predict_one(x)))
            return np.array(alarm), np.zeros(len(alarm), bool)

        def hear(self, run, start, end, faulty, verdict):
            for x in self.rows[start:end]:
                self.model.learn_one(x, bool(faulty))

    return River


DETECTORS = {
    "monitor": Monitor,
    "3σ": ThreeSigma,
    "Perceptron": river(linear_model.Perceptron),
    "LogisticRegression": river(linear_model.LogisticRegression),
    "HoeffdingAdaptiveTree": river(lambda: tree.HoeffdingAdaptiveTreeClassifier(seed=0)),
}


def answer(detector, run, alarm, random, wrong):
    confirmed = np.zeros(len(alarm), bool)
    for start, end in sorted(stretches(alarm), key=lambda span: span[0] - span[1])[:5]:
        confirmed[start:end] = real = run.faulty[start:end].mean() >= 0.5
        detector.hear(run, start, end, real != (random.random() < wrong), verdict=True)
    for start, end in stretches(run.faulty):
        if not confirmed[start:end].any() and random.random() >= wrong:
            detector.hear(run, start, end, True, verdict=False)


def scores(make, runs, warmup, wrong, seed):
    """F1 over rows, faults in which an alarm started, and alarms that started in none."""
    detector, random, machines = make(warmup), Random(seed), defaultdict(list)
    for run in runs:
        alarm, _ = detector.watch(run)
        machines[run.machine].append((alarm, run.faulty))
        if wrong is not None:
            answer(detector, run, alarm, random, wrong)
    hits = total = found = false = 0
    for parts in machines.values():
        alarm, faulty = np.hstack(parts)[:, warmup:]
        starts = np.array([start for start, _ in stretches(alarm)], int)
        hits, total = hits + (alarm & faulty).sum(), total + alarm.sum() + faulty.sum()
        found += sum(((starts >= a) & (starts < b)).any() for a, b in stretches(faulty))
        false += (~faulty[starts]).sum()
    return 2 * hits / total, found, false


def judged(make, runs, warmup, wrong=None, seeds=1):
    results = [scores(make, runs, warmup, wrong, seed) for seed in range(seeds)]
    return "{:.3f}, {:.3g}, {:.3g}".format(*map(fmean, zip(*results, strict=True)))


def notices(make, run, warmup):
    """The rows under any notice, and the row at which each notice started."""
    kinds = make(warmup).watch(run)
    for flags in kinds:
        flags[:warmup] = False
    return kinds[0] | kinds[1], [start for flags in kinds for start, _ in stretches(flags)]


def temperature(make, run):
    _, starts = notices(make, run, 750)
    found = sum(any(a <= start < b for start in starts) for a, b in stretches(run.faulty))
    return f"{found}, {(~run.faulty[starts]).sum()}"


def bearings(make, run):
    noticed, starts = notices(make, run, 400)
    last = [run.ts[start] for start, end in stretches(noticed) if end >= len(run.ts) - 10]
    return f"{(run.ts[-1] - min(last, default=run.ts[-1])) / 3600:.0f}, {len(starts)}"


def seconds(text):
    layout = "%Y.%m.%d.%H.%M.%S" if text[4] == "." else "%Y-%m-%d %H:%M:%S"
    return datetime.strptime(text[:19], layout).replace(tzinfo=UTC).timestamp()


def table(path, time, delimiter=","):
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    columns = [name for name in rows[0] if name not in ("", time, "anomaly", "changepoint")]
    return Run(
        f"{path.parent.name}-{path.stem}",
        np.array([seconds(row[time]) for row in rows]),
        [name.lower().replace(" ", "_") for name in columns],
        np.array([[float(row[name]) for name in columns] for row in rows]),
        np.array([float(row.get("anomaly", 0)) > 0 for row in rows]),
    )


def in_turn(runs):
    """Moved in time, so that each starts when the one before has ended."""
    starts = START + np.cumsum([0, *(np.ptp(run.ts) + 1 for run in runs[:-1])])
    return [replace(run, ts=run.ts - run.ts[0] + at) for run, at in zip(runs, starts, strict=True)]


def by_day(runs):
    """A day's experiments as one machine, without the rows that two files share."""
    for before, run in zip([0, *(run.ts[-1] for run in runs[:-1])], runs, strict=True):
        new, day = run.ts > before, f"day-{run.ts[0] // 86_400:.0f}"
        yield Run(day, run.ts[new], run.names, run.values[new], run.faulty[new])


def engines(path):
    cycles = np.loadtxt(path)
    for unit in np.unique(cycles[:, 0]):
        values = cycles[cycles[:, 0] == unit][:, [4 + n for n in ENGINE_SENSORS]]
        age, names = np.arange(len(values)), [f"s{n}" for n in ENGINE_SENSORS]
        yield Run(f"engine-{unit:.0f}", 3600.0 * age, names, values, age >= len(age) - LAST_CYCLES)


def suites(folder, seeds, wrongs):
    skab = sorted((table(p, "datetime", ";") for p in folder.glob("skab/*/*.csv")), key=_first_ts)
    pumps = [run for run in skab if run.faulty.any()]
    days, turbofans = list(by_day(pumps)), in_turn([*engines(folder / "cmapss/train_FD001.txt")])
    yield "Pump experiments, no labels", lambda make: judged(make, in_turn(pumps), 400)
    for title, runs, warmup in (("Pump days", days, 400), ("Engines", turbofans, 50)):
        yield f"{title}, no labels", lambda make, r=runs, w=warmup: judged(make, r, w)
        for wrong in wrongs:
            yield (
                f"{title}, {wrong:.0%} wrong",
                lambda make, r=runs, w=warmup, x=wrong: judged(make, r, w, x, seeds),
            )
    for run in (run for run in skab if not run.faulty.any()):
        yield "Healthy pump", lambda make, r=run: f"{notices(make, r, 400)[0][400:].mean():.2f}"
    windows = json.loads((folder / "nab/combined_windows.json").read_text())
    for path in sorted(folder.glob("nab/*.csv")):
        run = table(path, "timestamp")
        for start, end in windows[f"realKnownCause/{path.name}"]:
            run.faulty |= (run.ts >= seconds(start)) & (run.ts <= seconds(end))
        yield run.machine, lambda make, r=run: temperature(make, r)
    for path in sorted(folder.glob("ims/*.csv")):
        run = table(path, "Datetime")
        yield run.machine, lambda make, r=run: bearings(make, r)


def _first_ts(run):
    return run.ts[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5, help="operators to average over")
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=list(DETECTORS))
    parser.add_argument("--wrong", type=float, nargs="+", default=[0, 0.1, 0.2, 0.3])
    options = parser.parse_args()
    print("| Data |", " | ".join(options.detectors), "|")
    for title, measure in suites(options.folder, options.seeds, options.wrong):
        cells = (measure(DETECTORS[name]) for name in options.detectors)
        print(f"| {title} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
