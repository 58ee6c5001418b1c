"""Readings of a healthy fleet, and a publisher that is faster than any consumer."""

import socket
import threading
import time
from contextlib import suppress
from itertools import count

import numpy as np
import orjson

WARMUP = 400


class Fleet:
    """Machines that report once a simulated second. They start in the past, to run fast."""

    def __init__(self, size):
        self.size = size
        self.names = [f"m{number}" for number in range(size)]
        self.start = float(int(time.time()) - 20 * 86_400)
        self.steps = 0
        self._rng = np.random.default_rng(0)
        self._levels = self._rng.uniform([50, 1.5], [70, 2.5], (size, 2))

    def values(self, steps):
        """The next readings' times, and their values by step, machine and channel."""
        times = [self.start + step for step in range(self.steps, self.steps + steps)]
        self.steps += steps
        noise = self._rng.normal(0, [0.3, 0.08], (steps, self.size, 2))
        return times, self._levels + noise

    def messages(self, steps, per_message=1, encode=None):
        return list(self.encoded(*self.values(steps), per_message, encode))

    def encoded(self, times, values, per_message=1, encode=None):
        """Topics and payloads, a machine at a time in turn. `encode` replaces the native shape."""
        for at in range(0, len(times), per_message):
            span = slice(at, at + per_message)
            block = values[span].round(3).transpose(1, 0, 2).tolist()
            for name, rows in zip(self.names, block, strict=True):
                readings = [
                    {"ts": ts, "temperature": temperature, "vibration": vibration}
                    for ts, (temperature, vibration) in zip(times[span], rows, strict=True)
                ]
                yield (encode or native)(name, readings if per_message > 1 else readings[0])


def native(machine, body):
    return f"monitor/reading/{machine}", orjson.dumps(body)


def varint(number):
    """As both MQTT and protobuf write lengths."""
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


class Firehose:
    """Publishes at QoS 1 from packets that are encoded beforehand, which paho cannot do."""

    def __init__(self, port):
        self._ids = count()
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        assert self._socket.recv(4) == b"\x20\x02\x00\x00"
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def _drain(self):
        with suppress(OSError):
            while self._socket.recv(2**18):
                time.sleep(0.005)

    def packets(self, messages):
        packets = []
        for topic, payload in messages:
            packet_id = next(self._ids) % 65_535 + 1
            body = len(topic).to_bytes(2) + topic.encode() + packet_id.to_bytes(2) + payload
            packets.append(b"\x32" + varint(len(body)) + body)
        return packets

    def send(self, messages):
        self.write(self.packets(messages))

    def write(self, packets):
        self._socket.sendall(b"".join(packets))

    def pace(self, packets, rate, wait=time.sleep):
        """Send evenly, to the millisecond. Returns the time at which each packet left."""
        left, began = [], time.monotonic()
        while len(left) < len(packets):
            # After a stall of our own, a burst of all that is overdue would be another test.
            began = max(began, time.monotonic() - len(left) / rate - 0.02)
            due = packets[len(left) : int((time.monotonic() - began) * rate) + 1]
            left += [time.time()] * len(due)
            self.write(due)
            wait(max(0.001, 1 / rate))
        return left

    def close(self):
        with suppress(OSError):  # Ctrl-C ends the broker first
            self._socket.shutdown(socket.SHUT_WR)
        self._reader.join(10)
        self._socket.close()
