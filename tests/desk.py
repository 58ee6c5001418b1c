"""An engine to talk to in tests, and a seeded shift of readings and feedback."""

import json
import random

from monitor import Engine, Message, Settings
from monitor.archive import MemoryArchive

T0 = 1_700_000_000.0
LESSON = {"features": "raw", "learner": "classic", "warmup": 0}
SHIFT = {
    "profiles": {
        "default": {"warmup": 60},
        "bench": {**LESSON, "features": "standard", "machines": ["bench"]},
    }
}


class Desk:
    """`profile` holds the default profile's keys. What was published gathers in `published`."""

    def __init__(self, settings=None, archive=None, **profile):
        self.settings = Settings.model_validate(
            {"profiles": {"default": profile}} | (settings or {})
        )
        self.archive = archive or MemoryArchive()
        self.engine = Engine(self.settings, self.archive)
        self.now = T0
        self.published = []
        self._noise = random.Random(1)

    def restart(self, settings=None):
        """As after a kill."""
        self.settings = Settings.model_validate(settings) if settings else self.settings
        self.engine = Engine(self.settings, self.archive)

    def feed(self, messages):
        out = self.engine.feed(messages)
        self.published += out
        return out

    def send(self, kind, body, machine="pump"):
        return self.feed([message(kind, machine, body, self.now)])

    def ask(self, kind="feedback", machine="pump", **body):
        """Returns the receipt."""
        [receipt] = payloads(self.send(kind, body, machine), "receipt")
        return receipt

    def run(self, count, lift=0.0, machine="pump"):
        """A reading a second, with vibration lifted by so many standard deviations."""
        for _ in range(count):
            self.now += 1
            self.send("reading", reading(self._noise, self.now, lift), machine)

    def events(self, **fields):
        return [e for e in payloads(self.published, "alarm") if fields.items() <= e.items()]

    def readings(self, machine="pump"):
        return self.engine.fleet[machine].record["readings"]

    @property
    def model(self):
        return self.engine.models["default"]

    @property
    def weights(self):
        return self.model.weights(), self.model.bias


def message(kind, machine, body, now):
    return Message(f"monitor/{kind}/{machine}", json.dumps(body).encode(), now)


def payloads(messages, kind):
    return [json.loads(m.payload) for m in messages if m.topic.startswith(f"monitor/{kind}/")]


def reading(rng, ts, lift=0.0):
    return {"ts": ts, "temperature": rng.gauss(60, 0.5), "vibration": rng.gauss(2 + lift / 10, 0.1)}


def shift(seed, steps=700):
    """Messages for SHIFT's profiles, with faults, reports, and a channel that comes late."""
    rng, messages = random.Random(seed), []
    machines = {name: rng.randrange(100) for name in ("a", "b", "c", "bench")}
    for step in range(steps):
        now = T0 + step
        for name, offset in machines.items():
            phase = (step + offset) % 300
            body = reading(rng, now, 15 if phase >= 270 else 0)
            if name == "c" and step > 200:
                body["current"] = rng.gauss(12, 0.2)
            messages.append(message("reading", name, body, now))
            if name == "bench" and step % 25 == 0:
                label = {"ts": now, "label": phase >= 270}
            elif phase == 299:
                label = {"from": now - 29, "to": now, "label": "alarm"}
            else:
                continue
            messages.append(message("feedback", name, {"id": f"f{step}", **label}, now))
    return messages


def outcome(engine):
    """All that should be the same after the same messages."""
    return {
        "readings": {m.name: int(m.record["readings"]) for m in engine.fleet.machines},
        "labels": dict(engine.teacher.counts),
        "weights": {name: (model.weights(), model.bias) for name, model in engine.models.items()},
    }
