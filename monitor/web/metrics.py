"""The metrics page, read from the engines at each scrape. It covers this process alone."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import nlargest
from typing import TypeVar

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric

from monitor.alarms.lifecycle import HIDDEN
from monitor.web import reports
from monitor.web.backend import Backend, Document
from monitor.web.questions.machines import TROUBLE

MOST_MACHINES, MOST_CHANNELS = 250, 1500
"""That get series of their own. Past that, a machine in trouble still gets its state."""
MOST_WEIGHTS = 500
"""For each profile."""
USUAL_REASONS = ("malformed", "not_object", "too_large", "duplicate", "no_channel", "topic")
"""Exported as 0 from the start, so that the first of each shows as an increase."""

SERVICE = {
    "messages_total": "Messages taken from the broker.",
    "busy_seconds_total": "Time spent between receiving a batch and acknowledging it.",
    "unstored_readings_total": "Readings that were scored while nothing could be stored.",
    "broker_connected": "1 while connected and subscribed.",
    "store_writable": "1 while the store takes writes.",
    "store_bytes": "Size of the store.",
    "store_free_bytes": "Free space on the store's disk.",
    "shards": "Shards that this worker of a cluster holds.",
}
METRICS = {
    **SERVICE,
    "ready": "1 while /readyz answers 200.",
    "shadow": "1 in shadow mode, in which no alarm is published.",
    "readings_total": "Readings accepted.",
    "rejected_total{reason}": "Messages, readings, values or requests that were dropped.",
    "clock_corrections_total": "Readings kept under their arrival time, as their own was wrong.",
    "lag_seconds": "Median time from a reading's timestamp to its arrival here.",
    "machines{state}": "Machines in each state.",
    "machines_without_limit": "Machines that no fixed limit protects.",
    "machines_omitted": "Machines that have no channel series, to keep this page bounded.",
    "alarms_total{kind}": "Alarms shown to operators.",
    "alarms_standing{kind,severity}": "Alarms whose condition holds, and that are not hidden.",
    "alarms_unacknowledged": "Alarms, standing or cleared, that nobody has acknowledged.",
    "alarms_stale": "Alarms that have stood for over 24 hours.",
    "alarms_shelved": "Alarms hidden by an operator.",
    "alarms_suppressed": "Alarms hidden by a stop, or by one notice for a whole outage.",
    "alarms_chattering": "Conditions that were lately raised three times within a minute.",
    "alarms_recent{window}": "Alarms raised in the last 10m, 1h and 24h.",
    "alarms_flood": "1 while over ten alarms were raised in ten minutes.",
    "alarms_worst{machine}": "Alarms in the last day, for the ten machines with the most.",
    "alarms_judged{verdict}": "Alarms whose standing verdict is real, or false.",
    "alarms_real_ratio": "Share of the judged alarms that were real. Absent until one is judged.",
    "labels_total": "Labels given, including those on limit and sensor alarms.",
    "model_labels_total{profile}": "Labels that the model was taught.",
    "mistakes_total{profile,kind}": "Labels that the model had wrong before learning from them.",
    "recent_mistake_ratio{profile}": "Share of mistakes among the latest labels.",
    "weight{profile,feature}": "The model's weight on a feature.",
    "bias{profile}": "The model's bias.",
    "model_version{profile}": "The model's version number.",
    "model_fitting{profile}": "0 once the model has stopped fitting its labels.",
    "model_frozen{profile}": "1 while the weights are held still.",
    "challenger_mistakes_total{profile,challenger,kind}": "A challenger's mistakes.",
    "challenger_recent_mistake_ratio{profile,challenger}": "Its share among the latest labels.",
    "machine_state{machine,profile,state}": "1 for the machine's present state.",
    "machine_score{machine}": "The latest score. Above 0 is on the alarm side.",
    "machine_age_seconds{machine}": "Time since the latest reading arrived.",
    "machine_alarm{machine,kind,severity}": "The machine's standing alarms.",
    "channel_value{machine,channel}": "The latest value. Absent while the sensor is not working.",
    "channel_baseline{machine,channel}": "The normal level. Absent during warm-up.",
    "channel_spread{machine,channel}": "The usual deviation from that level.",
    "channel_limit{machine,channel,limit}": "A fixed limit.",
    "channel_working{machine,channel}": "0 while the sensor is silent, stuck or sends bad values.",
}
Sample = tuple[str, list[str], float | None]
Item = TypeVar("Item")


class Page:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._process = ProcessCollector(registry=None)

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        families, label_names = {}, {}
        for key, meaning in METRICS.items():
            name, _, labels = key.rstrip("}").partition("{")
            kind = "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(f"monitor_{name.removesuffix('_total')}", meaning, kind)
            label_names[name] = labels.split(",") if labels else []
        for shard, samples in self._groups(time.time()):
            for name, values, number in self._politely(samples):
                if number is not None:
                    pairs = [*zip(label_names[name], values, strict=True), ("shard", shard)]
                    labelled = {label: value for label, value in pairs if value}
                    families[name].add_sample(f"monitor_{name}", labelled, number)
        for family in families.values():
            if family.samples:
                family.samples = self._politely(family.samples)  # type: ignore[assignment]
                yield family
        yield from self._process.collect()

    def _politely(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self._backend.give_way()
            yield item

    def _groups(self, now: float) -> Iterator[tuple[str, Iterable[Sample]]]:
        """Totals carry their shard's name, so that a rate survives the shard's move."""
        backend = self._backend
        yield "", [("ready", [], not backend.problem)]
        yield "", [(name, [], value) for name, value in backend.service().items()]
        plants = backend.answers("overview", {"now": now}, own=True)
        yield from ((shard, [*_plant(plant), *_alarms(plant)]) for shard, plant in plants.items())
        if plants:
            yield from (("", _model(model)) for model in backend.ask("models", own=True))
            yield "", _machines(backend, sum(plant["machines"] for plant in plants.values()), now)


def _machines(backend: Backend, total: int, now: float) -> Iterator[Sample]:
    rows = reports.machines(backend, detail=True, own=True, limit=MOST_MACHINES)
    room, shown = MOST_CHANNELS, 0
    for row in rows:
        yield from _machine(row, now)
        if len(row["channels"]) <= room:
            room, shown = room - len(row["channels"]), shown + 1
            yield from _channels(row)
    yield "machines_omitted", [], max(total - shown, 0)
    if len(rows) == MOST_MACHINES and rows[-1]["state"] in TROUBLE:
        rows += backend.ask("machines", own=True, state=list(TROUBLE))
    for name, row in {row["machine"]: row for row in rows}.items():
        yield "machine_state", [name, row["profile"], row["state"]], 1


def _plant(plant: Document) -> Iterator[Sample]:
    rejected = dict.fromkeys(USUAL_REASONS, 0) | plant["rejected"]
    yield "clock_corrections_total", [], rejected.pop("clock", 0)
    yield from (("rejected_total", [reason], count) for reason, count in rejected.items())
    yield "shadow", [], plant["shadow"]
    yield "readings_total", [], plant["readings"]
    yield "labels_total", [], plant["labels"]
    yield "lag_seconds", [], plant["lag"]
    yield "machines_without_limit", [], plant["without_limit"]
    yield from (("machines", [state], count) for state, count in plant["states"].items())


def _alarms(plant: Document) -> Iterator[Sample]:
    figures = plant["alarms"]
    for kind, count in plant["raised"].items():
        yield "alarms_total", [kind], count
        for severity, standing in plant["standing"][kind].items():
            yield "alarms_standing", [kind, severity], standing
    for key in ("unacknowledged", "stale", "shelved", "suppressed", "flood"):
        yield f"alarms_{key}", [], figures[key]
    for window, key in {"10m": "last_10_minutes", "1h": "last_hour", "24h": "last_day"}.items():
        yield "alarms_recent", [window], figures[key]
    yield "alarms_chattering", [], len(figures["chattering"])
    yield from (("alarms_worst", [machine], count) for machine, count in figures["worst"])
    yield "alarms_judged", ["real"], figures["real"]
    yield "alarms_judged", ["false"], figures["judged"] - figures["real"]
    yield "alarms_real_ratio", [], figures["real_share"]


def _model(model: Document) -> Iterator[Sample]:
    profile = model["profile"]
    yield "bias", [profile], model["bias"]
    yield "model_labels_total", [profile], model["labels"]
    yield from ((f"model_{key}", [profile], model[key]) for key in ("version", "fitting", "frozen"))
    for feature, weight in nlargest(MOST_WEIGHTS, model["weights"].items(), lambda w: abs(w[1])):
        yield "weight", [profile, feature], weight
    challengers = [("challenger_", [profile, n], t) for n, t in model["challengers"].items()]
    for prefix, labels, tally in [("", [profile], model), *challengers]:
        yield f"{prefix}recent_mistake_ratio", labels, tally["recent_mistake_rate"]
        for kind, count in tally["mistakes"].items():
            yield f"{prefix}mistakes_total", [*labels, kind], count


def _machine(row: Document, now: float) -> Iterator[Sample]:
    name = row["machine"]
    yield "machine_score", [name], row["score"]
    yield "machine_age_seconds", [name], row["heard"] and max(now - row["heard"], 0)
    shown = (alarm for alarm in row["open_alarms"] if alarm["state"] not in HIDDEN)
    for kind, count in Counter((alarm["kind"], alarm["severity"]) for alarm in shown).items():
        yield "machine_alarm", [name, *kind], count


def _channels(row: Document) -> Iterator[Sample]:
    for channel in row["channels"]:
        labels = [row["machine"], channel["channel"]]
        for key in ("value", "baseline", "spread", "working"):
            yield f"channel_{key}", labels, channel[key]
        for limit, value in channel["limits"].items():
            yield "channel_limit", [*labels, limit], value
