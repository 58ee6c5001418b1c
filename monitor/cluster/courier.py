"""Carries envelopes to a plant's shards, and brings back what they publish.

A shard has at most one envelope on its way, so sending it again cannot change the order.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from dataclasses import replace
from math import inf

import numpy as np
import pika
import structlog

from monitor.cluster import Lost
from monitor.cluster.database import Plant
from monitor.cluster.envelope import Envelope, select, unpack_messages
from monitor.cluster.rabbit import LARGEST_MESSAGE, REDIAL_SECONDS, Delivery, Link, dial
from monitor.ingest.items import Item, Readings
from monitor.message import Message

log = structlog.get_logger()


class Courier:
    def __init__(self, plant: Plant, nodes: list[pika.URLParameters]) -> None:
        """Raises Lost."""
        self.plant, self._nodes = plant, nodes
        self.problem = ""
        self.stopping: Callable[[], bool] = lambda: False
        self.on_arrival: Callable[[], object] = lambda: None
        self.answered = dict.fromkeys(plant.shards, time.monotonic())
        self.sent = [-inf] * plant.size
        self._run, self._numbers = secrets.token_hex(8), [0] * plant.size
        self._taken: list[Delivery] = []
        self._link = self._dial()

    def send(
        self, parts: dict[int, list[Item]], now: float, connected: bool, resumed: bool
    ) -> None:
        """Returns once RabbitMQ has it all, however long that takes."""
        blank = Envelope(self._run, 0, now, connected, resumed)
        packed = {number: self._packed(number, blank, items) for number, items in parts.items()}
        while bodies := {n: body for n, rest in packed.items() if (body := next(rest, None))}:
            self._deliver(bodies)

    def collect(self, prefix: str) -> list[Message]:
        messages = []
        for delivery in self._link.take():
            try:
                shard, published = unpack_messages(delivery.body, prefix)
            except ValueError:
                log.warning("set aside a message that no worker wrote")
                self._link.reject([delivery], requeue=False)
                continue
            if shard in self.answered:
                self.answered[shard] = time.monotonic()
            messages += published
            self._taken.append(delivery)
        return messages

    def acknowledge(self) -> None:
        """All that `collect` has returned."""
        if self._taken:
            self._link.acknowledge(self._taken)
            self._taken = []

    def close(self) -> None:
        self._link.close()

    def _packed(self, number: int, blank: Envelope, items: list[Item]) -> Iterator[bytes]:
        body = replace(blank, number=self._numbers[number] + 1, items=items).pack()
        if len(body) > LARGEST_MESSAGE and (halves := _halves(items)):
            for half in halves:
                yield from self._packed(number, blank, half)
        else:
            self._numbers[number] += 1
            self.sent[number] = time.monotonic()
            yield body

    def _deliver(self, bodies: dict[int, bytes]) -> None:
        shards = self.plant.shards
        while True:
            sent = {
                self._link.send(shards[number], body): number for number, body in bodies.items()
            }
            while wait(sent, timeout=1).not_done:
                self._suffer("RabbitMQ is not confirming messages")
            bodies = {number: bodies[number] for done, number in sent.items() if done.exception()}
            if not bodies:
                break
            self._redial()
        if self.problem:
            self.problem = ""
            log.info("forwarding again")

    def _redial(self) -> None:
        self._suffer(self._link.failure)
        self._taken = []
        while True:
            time.sleep(REDIAL_SECONDS)
            try:
                self._link = self._dial()
                return
            except Lost as error:
                self._suffer(str(error))

    def _dial(self) -> Link:
        link = dial(self._nodes, lambda: self.on_arrival())
        for declared in [link.declare(name) for name in (*self.plant.shards, self.plant.gateway)]:
            declared.result()
        link.consume(self.plant.gateway)
        return link

    def _suffer(self, problem: str) -> None:
        if self.stopping():
            raise SystemExit  # nothing is acknowledged, so the MQTT broker keeps it
        if problem != self.problem:
            self.problem = problem
            log.warning("cannot forward; the MQTT broker keeps the messages", reason=problem)


def _halves(items: list[Item]) -> list[list[Item]]:
    if len(items) > 1:
        return [items[: len(items) // 2], items[len(items) // 2 :]]
    if isinstance(batch := items[0], Readings) and len(batch.ts) > 1:
        first = np.arange(len(batch.ts)) < len(batch.ts) // 2
        return [[select(batch, first)], [select(batch, ~first)]]
    return []
