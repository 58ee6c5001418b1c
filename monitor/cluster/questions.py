"""Puts HTTP's questions to shards, wherever they are held.

A question is broadcast to all workers, and each answers for the shards that it holds. It is
repeated for the shards that have not answered, since one may be between two workers.
"""

import json
import secrets
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import orjson
import structlog

from monitor.cluster import Lost, Stale
from monitor.cluster.rabbit import LARGEST_MESSAGE, Link
from monitor.cluster.shard import Shard
from monitor.cluster.shift import Shift
from monitor.engine import Engine
from monitor.errors import Refused
from monitor.message import Message
from monitor.web.backend import Document
from monitor.web.questions import QUESTIONS, finish

TOPIC = "questions"
REQUEST = "request"
"""Stands for a question's name when feedback or a command is passed on."""
REPEAT_SECONDS, PATIENCE_SECONDS = 0.5, 10.0

log = structlog.get_logger()


class Questions:
    def __init__(self, worker: str) -> None:
        self.topics = [TOPIC, f"answers.{worker}"]
        self._open: dict[str, SimpleQueue[Document]] = {}
        self._answered: deque[tuple[str, str]] = deque(maxlen=2000)
        self._finisher = ThreadPoolExecutor(1, "answers")

    def put(self, link: Link, shards: list[str], name: str, arguments: Document) -> Document:
        """Each shard's answer, or its Refused. It blocks, so it is not for the loop's thread."""
        ticket = secrets.token_hex(8)
        answers: Document = {}
        replies = self._open[ticket] = SimpleQueue()
        call = {"ticket": ticket, "asker": self.topics[1], "name": name, "arguments": arguments}
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            while missing := [shard for shard in shards if shard not in answers]:
                if link.failure or time.monotonic() > deadline:
                    reason = link.failure or f"no worker answers for {', '.join(missing[:5])}"
                    raise Refused("unavailable", reason)
                link.broadcast(TOPIC, json.dumps(call | {"shards": missing}).encode())
                with suppress(Empty):
                    while len(answers) < len(shards):
                        reply = replies.get(timeout=REPEAT_SECONDS)
                        refused = "refused" in reply and Refused(*reply["refused"])
                        answers[reply["shard"]] = refused or reply["answer"]
        finally:
            del self._open[ticket]
        return {shard: answers[shard] for shard in shards}

    def hear(self, shift: Shift, body: bytes) -> None:
        """A question or an answer has arrived. For the loop's thread."""
        try:
            message = json.loads(body)
            if "shards" in message:
                self._answer(shift, **message)
            elif replies := self._open.get(message["ticket"]):
                replies.put(message)
        except (ValueError, TypeError, KeyError, RecursionError):
            log.warning("passed over a broadcast that no worker wrote")

    def _answer(
        self,
        shift: Shift,
        ticket: str,
        asker: str,
        shards: list[str],
        name: str,
        arguments: Document,
    ) -> None:
        if not shift.shards.keys().isdisjoint(shards):
            shift.survey()  # an answer may commit nothing, so nothing would refuse a stale one
        for shard in shards:
            if shard in shift.shards and (ticket, shard) not in self._answered:
                with suppress(Stale):
                    answer = consult(shift, shift.shards[shard], name, arguments)
                    self._answered.append((ticket, shard))
                    head = {"ticket": ticket, "shard": shard}
                    self._finisher.submit(_reply, shift.outlet, asker, head, answer)


def consult(shift: Shift, shard: Shard, name: str, arguments: Document) -> Any:
    """The unfinished answer, or the exception, once any change has been committed."""
    answers: list[Any] = []

    def work(engine: Engine) -> list[Message]:
        try:
            if name == REQUEST:
                return _request(engine, shard.now, answers, **arguments)
            if QUESTIONS[name].reach == "model":
                shift.shared.catch_up()
            answers.append(QUESTIONS[name].ask(engine, **arguments))
        except Lost:
            raise
        except Exception as error:
            answers.append(error)
        return engine.take(())

    shift.apply(shard, lambda: shard.apply(work))
    return answers[0]


def _request(
    engine: Engine, now: float, answers: list[Any], kind: str, machine: str, body: str
) -> list[Message]:
    prefix = engine.settings.prefix
    published = engine.feed([Message(f"{prefix}/{kind}/{machine}", body.encode("latin-1"), now)])
    payloads = {message.topic: message.payload for message in published}
    answers.append(orjson.loads(payloads[f"{prefix}/receipt/{machine}"]))
    return published


def _reply(link: Link, asker: str, head: Document, answer: Any) -> None:
    try:
        if isinstance(answer, Exception):
            raise answer
        body = orjson.dumps(head | {"answer": finish(answer)}, option=orjson.OPT_SERIALIZE_NUMPY)
        if len(body) > LARGEST_MESSAGE:
            raise Refused("too_large", "the answer is too large; ask for less, with a limit")
    except Refused as refused:
        body = orjson.dumps(head | {"refused": [refused.code, str(refused)]})
    except Exception as error:
        log.error("internal error in a question", exc_info=error)
        reason = (
            f"an internal error; the log of the worker that holds {head['shard']} has the cause"
        )
        body = orjson.dumps(head | {"refused": ["internal", reason]})
    link.broadcast(asker, body)
