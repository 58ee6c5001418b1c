"""A long life on a real store: what is kept levels off, and old labels still count.

SURVIVAL=long runs the whole year.
"""

import os
import random

import psutil

from monitor.fleet import recent
from monitor.store.sqlite import open_store
from tests.desk import LESSON, T0, Desk, message, reading

DAY = 86_400
DAYS = 365 if os.environ.get("SURVIVAL") == "long" else 15


def test_memory_and_disk_level_off_and_old_labels_still_count(tmp_path, monkeypatch):
    monkeypatch.setattr(recent, "WINDOW", recent.WINDOW * DAYS // 365)
    store, rng = open_store(tmp_path), random.Random(1)
    profiles = {"default": {}, "bench": LESSON | {"machines": ["bench"]}}
    desk = Desk({"profiles": profiles, "history": {"days": 5}}, store)
    desk.ask(machine="bench", id="first", label="alarm", reading={"x": 3})
    disk, memory = [], []
    for day in range(DAYS):
        for hour in range(0, 24, 2):
            start = T0 + day * DAY + hour * 3600
            desk.now, lift = start + 7200, 15 * (day % 10 == 3 and hour == 10)
            for machine in map(str, range(12)):
                body = [reading(rng, start + 60 * i, lift * (i < 20)) for i in range(120)]
                desk.feed([message("reading", machine, body, desk.now)])
            store.commit()
        disk.append(store.path.stat().st_size)
        memory.append(psutil.Process().memory_info().rss)
    assert disk[-1] < 1.25 * disk[DAYS * 2 // 3]
    assert memory[-1] - memory[DAYS * 2 // 3] < 10 << 20

    desk.restart()
    assert desk.engine.models["bench"].weights() == {"x": 3}
    oldest = desk.events(kind="learned", machine="0")[0]
    assert desk.ask(machine="0", label="alarm", alarm_id=oldest["alarm_id"])["accepted"]
    assert desk.ask(machine="bench", retract="first")["accepted"]
    assert desk.engine.models["bench"].weights() == {"x": 0}
    store.close()
