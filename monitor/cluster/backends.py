"""What HTTP sees of a worker, which is the whole cluster, and of a gateway."""

from typing import IO, Any, Literal

from monitor.alarms.register import PLANT
from monitor.cluster.gateway import Gateway
from monitor.cluster.questions import REQUEST, consult
from monitor.cluster.shift import Shift
from monitor.cluster.worker import Worker
from monitor.errors import Refused
from monitor.ingest.names import quoted
from monitor.ingest.requests import read_request
from monitor.message import Message
from monitor.web.backend import Backend, Document
from monitor.web.questions import QUESTIONS, finish


class _ClusterBackend(Backend):
    def backup(self) -> IO[bytes]:
        raise Refused("bad_request", "a cluster's state is in PostgreSQL: copy it with pg_dump")


class WorkerBackend(_ClusterBackend):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    @property
    def alive(self) -> bool:
        return self._worker.alive

    @property
    def problem(self) -> str:
        return self._worker.problem

    def answers(self, question: str, arguments: Document, own: bool) -> dict[str, Any]:
        reach = QUESTIONS[question].reach
        if own:
            found: Document = self._worker.ask(lambda s: _own(s, question, arguments), otherwise={})
            return {shard: finish(answer) for shard, answer in _unrefused(found).items()}
        shards = self._worker.ask(lambda shift: _reached(shift, reach, arguments.get("machine")))
        return _unrefused(self._worker.put(shards, question, arguments))

    def request(self, kind: Literal["feedback", "command"], machine: str, body: bytes) -> Document:
        most = self._worker.settings.caps.payload_bytes
        alarm_id = getattr(read_request(kind, machine, Message("", body), most), "alarm_id", None)
        shards = self._worker.ask(lambda shift: _reached(shift, "machine", machine, alarm_id))
        arguments = {"kind": kind, "machine": machine, "body": body[: most + 1].decode("latin-1")}
        receipts: list[Document] = [
            *_unrefused(self._worker.put(shards, REQUEST, arguments)).values()
        ]
        return max(receipts, key=lambda receipt: bool(receipt["accepted"]))

    def service(self) -> Document:
        shift = self._worker.shift
        shards = list(shift.shards.values()) if shift else []
        return {
            "busy_seconds_total": self._worker.busy_seconds,
            "broker_connected": bool(shift) and all(shard.connected for shard in shards),
            "store_writable": not self.problem,
            "shards": len(shards),
        }


class GatewayBackend(_ClusterBackend):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._forwarder = gateway, gateway.forwarder

    @property
    def alive(self) -> bool:
        """Waiting for RabbitMQ holds the loop up, but a restart would not help."""
        return self._gateway.alive or bool(self._forwarder.courier.problem)

    @property
    def problem(self) -> str:
        return self._gateway.transport.problem or self._forwarder.trouble

    def answers(self, question: str, arguments: Document, own: bool) -> dict[str, Any]:
        if own:
            return {}
        raise _ask_a_worker()

    def request(self, kind: Literal["feedback", "command"], machine: str, body: bytes) -> Document:
        raise _ask_a_worker()

    def service(self) -> Document:
        return {
            "messages_total": self._gateway.messages,
            "busy_seconds_total": self._gateway.busy_seconds,
            "broker_connected": self._gateway.transport.ready,
            "store_writable": not self._forwarder.problem,
        }


def _own(shift: Shift, question: str, arguments: Document) -> Document:
    names = list(shift.shards)[: 1 if QUESTIONS[question].reach == "model" else None]
    found = {name: consult(shift, shift.shards[name], question, arguments) for name in names}
    if question == "models" and next(iter(shift.plants), "") not in shift.shards:
        # Every worker has the same counts, so only one exports them, or a sum would be too high.
        return {"": [_uncounted(m) for models in _unrefused(found).values() for m in models]}
    return found


def _uncounted(tally: Document) -> Document:
    challengers = {name: _uncounted(each) for name, each in tally.get("challengers", {}).items()}
    return tally | {"labels": None, "mistakes": {}, "challengers": challengers}


def _reached(
    shift: Shift, reach: str, machine: str | None, alarm_id: str | None = None
) -> list[str]:
    everywhere, plants = list(shift.plants), set(shift.plants.values())
    if not everywhere:
        raise Refused("unavailable", "the cluster has no plant yet; start a gateway")
    if reach == "model":
        return [*shift.shards, *everywhere][:1]
    if reach == "all" or machine is None:
        return everywhere
    if machine == PLANT:
        return (
            shift.database.holding("alarms", alarm_id) or everywhere[:1] if alarm_id else everywhere
        )
    if len(plants) == 1:
        return [everywhere[plants.pop().number_of(machine)]]
    homes = shift.database.holding("machines", machine)
    if not homes:
        raise Refused("unknown_machine", f"no plant has a machine named {quoted(machine)}")
    if len(homes) > 1:
        where = " and ".join(sorted(home.partition(".")[0] for home in homes))
        raise Refused("ambiguous", f"{where} each have a {quoted(machine)}; give one another id")
    return homes


def _unrefused(answers: Document) -> Document:
    for answer in answers.values():
        if isinstance(answer, Exception):
            raise answer
    return answers


def _ask_a_worker() -> Refused:
    return Refused("unavailable", "a gateway serves only health and metrics; ask any worker")
