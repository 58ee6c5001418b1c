"""Connections to RabbitMQ, and the queues that a cluster keeps there."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import pika
from pika.adapters.utils.connection_workflow import AMQPConnectionWorkflowFailed

from monitor.cluster import Lost
from monitor.errors import UserError
from monitor.settings.cluster import Cluster

HEARTBEAT_SECONDS = 3
"""RabbitMQ takes a frozen worker's shards away after two or three of these."""
PREFETCH = 32
"""Unacknowledged messages for each queue."""
SET_ASIDE = "monitor.set-aside"
"""The queue of messages that could not be read or applied."""
REDIAL_SECONDS = 0.5
LARGEST_MESSAGE = 15 << 20
"""RabbitMQ refuses more than 16 MB."""
_CONNECT_SECONDS = 3
_QUORUM = {"x-queue-type": "quorum"}
_ORDERED = _QUORUM | {
    "x-single-active-consumer": True,
    # With a limit, returned messages go to the back of the queue, and are dropped in the end.
    "x-delivery-limit": -1,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": SET_ASIDE,
}


class Delivery(NamedTuple):
    source: str
    """The name that was given to `consume` or `overhear`."""
    tag: int
    body: bytes


def checked_nodes(cluster: Cluster) -> list[pika.URLParameters]:
    """Raises Lost unless one of them lets us in."""
    if cluster.rabbitmq is None:
        raise UserError("name RabbitMQ with --rabbitmq or MONITOR_CLUSTER__RABBITMQ")
    try:
        found = [
            pika.URLParameters(u.strip()) for u in cluster.rabbitmq.get_secret_value().split(",")
        ]
    except OSError as error:
        raise UserError(f"cannot read a certificate that cluster.rabbitmq names: {error}") from None
    except (ValueError, TypeError, SyntaxError, AttributeError):  # its message may quote the URL
        raise UserError("cluster.rabbitmq has a bad port, login or option") from None
    for node in found:
        node.heartbeat = HEARTBEAT_SECONDS
        node.socket_timeout = node.stack_timeout = _CONNECT_SECONDS
    dial(found, lambda: None).close()
    return found


def dial(choices: list[pika.URLParameters], wake: Callable[[], object]) -> "Link":
    """A link to the first node that answers. Raises Lost."""
    reasons = []
    for node in choices:
        try:
            return Link(node, wake)
        except Lost as error:
            reasons.append(str(error))
    raise Lost("; ".join(reasons))


class Link:
    """One connection, never reused. Its own thread keeps it alive while the owner computes.

    Any thread may call its methods, and they do not block. `wake` is called when a message
    arrives, and when the link fails.
    """

    def __init__(self, node: pika.URLParameters, wake: Callable[[], object]) -> None:
        self.failure = ""
        self._where, self._wake = f"RabbitMQ at {node.host}:{node.port}", wake
        self._arrived: deque[Delivery] = deque()
        self._unconfirmed: dict[int, Future[None]] = {}
        self._pending: set[Future[None]] = set()
        self._sent = 0
        self._lock = threading.Lock()
        self._channel: Any = None
        self._opened = self._promise()
        self._connection = pika.SelectConnection(
            node, lambda c: c.channel(on_open_callback=self._on_open), self._on_end, self._on_end
        )
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self._opened.result()

    def check(self) -> None:
        if self.failure:
            raise Lost(self.failure)

    def declare(self, name: str) -> Future[None]:
        """A replicated queue that has one consumer at a time."""
        done = self._promise()
        self._soon(
            lambda: self._channel.queue_declare(
                _queue(name), durable=True, arguments=_ORDERED, callback=lambda _: self._keep(done)
            )
        )
        return done

    def consume(self, name: str, priority: int = 0) -> None:
        """Of a queue's consumers, the one with the highest priority gets all its messages."""
        arguments = {"x-priority": priority}
        self._soon(
            lambda: self._channel.basic_consume(
                _queue(name), partial(self._on_message, name), arguments=arguments
            )
        )

    def overhear(self, name: str, topics: list[str]) -> None:
        """Receive what is broadcast on these topics, for as long as the link lasts."""

        def start() -> None:
            self._channel.queue_declare(_queue(name), exclusive=True)
            for topic in topics:
                self._channel.queue_bind(_queue(name), "amq.direct", _queue(topic))
            self._channel.basic_consume(_queue(name), partial(self._on_message, name), True)

        self._soon(start)

    def send(self, name: str, body: bytes) -> Future[None]:
        """Done once the queue has stored it. Otherwise it fails with Lost, and so does the link."""
        return self._publish("", name, body, durable=True)

    def broadcast(self, topic: str, body: bytes) -> None:
        self._publish("amq.direct", topic, body, durable=False)

    def take(self) -> list[Delivery]:
        return [self._arrived.popleft() for _ in range(len(self._arrived))]

    def acknowledge(self, deliveries: list[Delivery]) -> None:
        self._soon(lambda: [self._channel.basic_ack(delivery.tag) for delivery in deliveries])

    def reject(self, deliveries: list[Delivery], requeue: bool) -> None:
        """What is not put back in its queue goes to SET_ASIDE."""
        self._soon(lambda: [self._channel.basic_reject(d.tag, requeue) for d in deliveries])

    def close(self) -> None:
        """What has not been acknowledged goes back to its queue."""
        self._soon(lambda: self._fail("closed"))
        self._thread.join(1)

    def _publish(self, exchange: str, name: str, body: bytes, durable: bool) -> Future[None]:
        done = self._promise()

        def publish() -> None:
            self._sent += 1
            self._unconfirmed[self._sent] = done
            properties = pika.BasicProperties(delivery_mode=2 if durable else 1)
            self._channel.basic_publish(exchange, _queue(name), body, properties, durable)

        self._soon(publish)
        return done

    def _promise(self) -> Future[None]:
        future: Future[None] = Future()
        with self._lock:
            if self.failure:
                future.set_exception(Lost(self.failure))
            else:
                self._pending.add(future)
        return future

    def _soon(self, action: Callable[[], object]) -> None:
        with self._lock:
            if not self.failure:
                self._connection.ioloop.add_callback_threadsafe(lambda: self.failure or action())

    # The link's own thread

    def _run(self) -> None:
        try:
            self._connection.ioloop.start()
        except Exception as error:
            self._fail(_reason(error))
        self._connection.ioloop.close()

    def _keep(self, promise: Future[None]) -> None:
        if not self.failure:
            self._pending.remove(promise)
            promise.set_result(None)

    def _fail(self, reason: str) -> None:
        with self._lock:
            self.failure = self.failure or f"{self._where}: {reason}"
            while self._pending:
                self._pending.pop().set_exception(Lost(self.failure))
        if self._connection.is_open:
            self._connection.close()
        self._wake()

    def _on_open(self, channel: Any) -> None:
        self._channel = channel
        channel.add_on_close_callback(lambda _, error: self._fail(_reason(error)))
        channel.add_on_cancel_callback(lambda _: self._fail("a queue was deleted"))
        channel.add_on_return_callback(lambda *_: self._fail("a queue is missing"))
        channel.confirm_delivery(self._on_confirm)
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.queue_declare(
            SET_ASIDE,
            durable=True,
            arguments=_QUORUM | {"x-max-length-bytes": 256 << 20},
            callback=lambda _: self._keep(self._opened),
        )

    def _on_end(self, connection: Any, error: BaseException) -> None:
        self._fail(_reason(error))
        connection.ioloop.stop()

    def _on_message(
        self, source: str, _channel: Any, method: Any, _props: Any, body: bytes
    ) -> None:
        self._arrived.append(Delivery(source, method.delivery_tag, body))
        self._wake()

    def _on_confirm(self, frame: Any) -> None:
        if isinstance(frame.method, pika.spec.Basic.Nack):
            self._fail("a queue refused a message")
            return
        last = frame.method.delivery_tag
        for tag in [t for t in self._unconfirmed if t <= last] if frame.method.multiple else [last]:
            self._keep(self._unconfirmed.pop(tag))


def _queue(name: str) -> str:
    return f"monitor.{name}"


def _reason(error: BaseException) -> str:
    """The innermost cause, of the several that pika wraps around each other."""
    if isinstance(error, AMQPConnectionWorkflowFailed):
        return _reason(error.exceptions[-1])
    inner = getattr(error, "exception", None) or next(iter(error.args), None)
    if isinstance(inner, BaseException):
        return _reason(inner)
    if isinstance(error, pika.exceptions.ProbableAuthenticationError):
        return "the user name or password was refused"
    if isinstance(error, pika.exceptions.ProbableAccessDeniedError):
        return "the virtual host does not exist, or this user may not use it"
    if isinstance(error, pika.exceptions.IncompatibleProtocolError):
        return "it does not speak AMQP on this port"
    if isinstance(error, pika.exceptions.FrameTooLargeError):
        return "it does not speak plain AMQP on this port; for TLS, write amqps://"
    text = getattr(error, "reply_text", None) or getattr(error, "strerror", None)
    return str(text or error) or "it does not answer"
