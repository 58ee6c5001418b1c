"""An engine on a clock that the test moves, and a subscriber to all that it publishes."""

import json
import random

import numpy as np

from monitor import Engine, Message, Settings
from monitor.archive import MemoryArchive
from monitor.ingest.items import ON_CHANGE

START = 1_800_000_000.0
HOUR, DAY = 3600, 86_400


class ControlRoom:
    """Keyword arguments are keys of the default profile, and `top` holds the other settings."""

    def __init__(self, top=None, archive=None, **profile):
        self.archive = MemoryArchive() if archive is None else archive
        self.now = START
        self.events, self.states, self.receipt = [], {}, None
        self.random = random.Random(1)
        self._top, self._profile = top or {}, {"warmup": 10**9} | profile
        self.restart()

    def restart(self, top=None, **profile):
        """As after a kill, and with these settings changed."""
        self._top, self._profile = self._top | (top or {}), self._profile | profile
        settings = Settings.model_validate({"profiles": {"default": self._profile}} | self._top)
        self.engine = Engine(settings, self.archive)
        self.board = self.engine.board

    def message(self, kind, machine, body):
        return Message(f"monitor/{kind}/{machine}", json.dumps(body).encode(), self.now)

    def run(self, steps=1, machines=("pump",), every=1, **values):
        """Readings of a healthy pump but for `values`, which may be functions of the step."""
        messages = []
        for step in range(steps):
            self.now += every
            given = {name: v(step) if callable(v) else v for name, v in values.items()}
            for machine in machines:
                noise = self.random.gauss
                healthy = {"temperature": noise(60, 0.5), "vibration": noise(2, 0.1)}
                body = {"ts": self.now} | healthy | given
                messages.append(self.message("reading", machine, body))
        return self.hear(self.engine.feed(messages))

    def report_change(self, machine="pump", **values):
        """One reading from a sender that reports by exception."""
        self.now += 1
        message = self.message("reading", machine, {"ts": self.now} | dict.fromkeys(values, 0))
        [batch] = self.engine.decoder.decode([message])
        sent = np.array([values[batch.channels[j]] if j >= 0 else 0 for j in batch.channel], float)
        return self.take(batch._replace(flags=batch.flags | ON_CHANGE, value=sent))

    def take(self, item):
        return self.hear(self.engine.take([item]))

    def wait(self, seconds):
        self.now += seconds
        return self.hear(self.engine.tick(self.now))

    def command(self, command, machine="pump", **fields):
        return self.send("command", machine, {"command": command} | fields)

    def send(self, kind, machine, body):
        return self.hear(self.engine.feed([self.message(kind, machine, body)]))

    def hear(self, published):
        """The alarm events among these messages, each as "event condition"."""
        before = len(self.events)
        for message in published:
            (_, kind, machine), body = message.topic.split("/"), json.loads(message.payload)
            if kind == "alarm":
                self.events.append(body)
            elif kind == "state":
                self.states[machine] = body
            else:
                self.receipt = body
        return [f"{event['event']} {event['condition']}" for event in self.events[before:]]

    @property
    def last_id(self):
        return self.events[-1]["alarm_id"]
