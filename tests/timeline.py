"""Machines whose readings a test writes stretch by stretch, and the notices that follow."""

import zlib

import numpy as np
import orjson

from monitor import Engine, Message, Settings
from simulator.scenario import MONDAY

NORMAL = {"temperature": (60, 0.5), "vibration": (2, 0.1)}
"""Each channel's level and σ."""


def engine(archive=None, **profile):
    return Engine(Settings.model_validate({"profiles": {"default": profile}}), archive)


class Timeline:
    def __init__(self, engine, name="pump", every=1.0, seed=0, normal=NORMAL):
        self.engine, self.name, self.every, self.normal = engine, name, every, normal
        self.random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self.now = float(MONDAY)
        self.raised, self.open = [], {}

    def run(self, count, **sigmas):
        """Noise around the normal levels, lifted by so many σ. Returns the notices raised."""
        return self.send(**self.values(count, **sigmas))

    def values(self, count, **sigmas):
        return {
            name: self.random.normal(level + sigma * np.asarray(sigmas.get(name, 0)), sigma, count)
            for name, (level, sigma) in self.normal.items()
        }

    def send(self, **columns):
        """Readings with these values, of which NaN is left out."""
        before, rows = len(self.raised), []
        for values in zip(*(np.asarray(c).tolist() for c in columns.values()), strict=True):
            self.now += self.every
            present = {name: v for name, v in zip(columns, values, strict=True) if v == v}
            rows.append(self._message("reading", {"ts": self.now, **present}))
        self._feed(rows)
        return self.raised[before:]

    def tell(self, **feedback):
        return self._feed([self._message("feedback", feedback)])

    def judge(self, alarm, label, **more):
        return self.tell(alarm_id=alarm["alarm_id"], label=label, **more)

    def report(self, readings):
        """The last so many readings were a fault."""
        return self.tell(**{"from": self.now - readings * self.every}, to=self.now, label="alarm")

    def command(self, command):
        return self._feed([self._message("command", {"command": command})])

    @property
    def kinds(self):
        return sorted(self.open.values())

    @property
    def state(self):
        return self.engine.state(self.engine.fleet[self.name])

    def _message(self, kind, body):
        return Message(f"monitor/{kind}/{self.name}", orjson.dumps(body), self.now)

    def _feed(self, messages):
        """Returns the receipt, if there is one."""
        receipt = None
        for out in self.engine.feed(messages):
            body = orjson.loads(out.payload)
            if out.topic == f"monitor/receipt/{self.name}":
                receipt = body
            elif out.topic == f"monitor/alarm/{self.name}" and body["kind"] in ("learned", "drift"):
                if body["event"] == "raised":
                    self.raised.append(body)
                    self.open[body["alarm_id"]] = body["kind"]
                elif body["event"] == "cleared":
                    del self.open[body["alarm_id"]]
        return receipt


def commissioned(engine_=None, **options):
    """A machine that has run healthily for longer than its warm-up."""
    machine = Timeline(engine_ or engine(warmup=400), **options)
    assert machine.run(1000) == []
    return machine
