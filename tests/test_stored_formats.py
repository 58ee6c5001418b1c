"""A store of every released format must open whole, as a killed daemon left it.

To add the present format: python -m tests.test_stored_formats. Never replace an existing one.
"""

import json
import lzma
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from monitor import Settings
from monitor.keeper import Keeper
from monitor.store.sqlite import FILE, FORMAT, open_store
from tests.desk import SHIFT, T0, message, outcome, payloads, shift

STORES = Path(__file__).parent / "stores"
END = T0 + 700


def contents(keeper):
    engine = keeper.engine
    return json.loads(
        json.dumps(
            outcome(engine)
            | {
                "channels": {m.name: [m.names, m.latest.tolist()] for m in engine.fleet.machines},
                "alarms": [[a.id, a.kind, a.state, a.verdict] for a in engine.board.past()],
                "journal": [entry.action for entry in engine.board.journal.entries()],
                "versions": {name: len(model.versions()) for name, model in engine.models.items()},
                "outbox": [owed.topic for _, owed in keeper.owed()],
            }
        )
    )


def send(keeper, kind, machine, body):
    outgoing = keeper.apply(lambda engine: engine.feed([message(kind, machine, body, END)]))
    return payloads([published for _, published in outgoing], "receipt")


def test_the_present_format_has_a_store():
    assert (STORES / f"{FORMAT}.db.xz").exists()


@pytest.mark.parametrize("stored", sorted(STORES.glob("*.db.xz")), ids=lambda path: path.name)
def test_a_released_store_opens_whole_and_goes_on(stored, tmp_path, cleanup):
    (tmp_path / FILE).write_bytes(lzma.decompress(stored.read_bytes()))
    expected = json.loads(stored.with_name(stored.name.replace(".db.xz", ".json")).read_text())
    store = cleanup.enter_context(closing(open_store(tmp_path)))
    keeper = Keeper(Settings.model_validate(expected.pop("settings")), store)
    repeat = expected.pop("last reading")
    assert contents(keeper) == expected

    send(keeper, "reading", "bench", repeat)
    assert keeper.rejected == {"duplicate": 1}
    assert not keeper.engine.fleet["a"].record["warming"]
    alarm = next(a for a in keeper.engine.board.past("b") if a.kind == "learned")
    for machine, feedback in [
        ("b", {"label": "alarm", "alarm_id": alarm.id}),
        ("c", {"label": "normal", "from": T0 + 100, "to": T0 + 400}),
        ("bench", {"retract": "f0"}),
    ]:
        assert send(keeper, "feedback", machine, feedback)[0]["accepted"]


def record_present_format():
    with TemporaryDirectory() as folder, closing(open_store(Path(folder))) as store:
        keeper, messages = Keeper(Settings.model_validate(SHIFT), store), shift(1)
        keeper.apply(lambda engine: engine.feed(messages))
        send(
            keeper,
            "reading",
            "a",
            [{"ts": END + i / 4, "vibration": 9 + i / 50} for i in range(30)],
        )
        verdict = {"label": "normal", "alarm_id": keeper.engine.board.past("c")[-1].id}
        send(keeper, "feedback", "c", verdict)
        send(keeper, "command", "a", {"command": "shelve", "reason": "probe", "duration": 3600})
        last = [json.loads(m.payload) for m in messages if m.topic.endswith("reading/bench")][-1]
        expected = {"settings": SHIFT, "last reading": last} | contents(keeper)
        store.backup(copy := Path(folder, "copy"))
        with (STORES / f"{FORMAT}.db.xz").open("xb") as file:
            file.write(lzma.compress(copy.read_bytes()))
        (STORES / f"{FORMAT}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    record_present_format()
