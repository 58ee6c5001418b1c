"""Runs a short made-up shift, so that no real reading or verdict waits for the compiler."""

import ctypes
import mmap
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import orjson
import structlog

from monitor.archive import MemoryArchive
from monitor.engine import Engine
from monitor.fleet import loop
from monitor.message import Message
from monitor.settings import Settings
from monitor.transport.frames import Splitter

_START = 1.8e9
_COMPILER_PAGES = re.compile(
    r"(?m)^(\w+)-(\w+) r-.p .*libllvmlite\.so$(?s:.*?)^Anonymous: +(\d+)(?s:.*?)^Swap: +(\d+)"
)


def prepare() -> None:
    """Load the compiled code. A first start compiles in a child, whose memory is then freed."""
    dispatcher: Any = loop.refill
    if not any(Path(dispatcher.stats.cache_path).glob("loop.refill-*.nbc")):
        structlog.get_logger().info("compiling; only the first start takes this long")
        subprocess.run([sys.executable, "-m", __name__], check=False)
    _unmap_compiler()
    rehearse()
    _unmap_compiler()


def _unmap_compiler() -> None:
    """Loading code pages in about 60 MB of LLVM that never runs again.

    These are unmodified pages of a file, so they come back by themselves if they are needed.
    """
    if sys.platform != "linux":
        return
    mappings = Path("/proc/self/smaps").read_text(errors="replace")
    for start, end, *modified in _COMPILER_PAGES.findall(mappings):
        if modified == ["0", "0"]:
            first, size = int(start, 16), int(end, 16) - int(start, 16)
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(first), ctypes.c_size_t(size), mmap.MADV_DONTNEED
            )


def rehearse() -> None:
    Splitter(v5=True, max_payload=1).feed(b"\x30", _START)
    profiles = {"default": {"warmup": 20}, "plain": {"machines": ["b"], "features": "raw"}}
    settings, archive = Settings.model_validate({"profiles": profiles}), MemoryArchive()
    engine = Engine(settings, archive)
    for machine in "ab":
        readings = [{"ts": _START + i, "vibration": 2 + i % 3 + i // 30 * 50} for i in range(50)]
        steps: list[tuple[str, object]] = [
            ("reading", readings),
            ("feedback", {"id": "1", "label": "alarm", "from": _START + 30, "to": _START + 50}),
            ("feedback", {"label": "normal", "reading": {"vibration": 2}}),
            ("feedback", {"retract": "1"}),
        ]
        for kind, body in steps:
            engine.feed([Message(f"monitor/{kind}/{machine}", orjson.dumps(body), _START + 50)])
    Engine(settings, archive)


if __name__ == "__main__":
    rehearse()
