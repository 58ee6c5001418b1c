import csv
import io
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.alarms.journal import to_csv
from monitor.alarms.lifecycle import LIFE_CYCLE
from monitor.store.sqlite import open_store
from tests.control_room import DAY, HOUR, START, ControlRoom

LIMITS = {"temperature": {"high_alarm": 85}}
HOT = "high_alarm:temperature"
RAISED, CLEARED = f"raised {HOT}", f"cleared {HOT}"
SHELF = {"reason": "probe is being replaced", "duration": HOUR, "by": "night shift"}


@pytest.fixture
def room():
    """With one alarm standing."""
    room = ControlRoom(limits=LIMITS, period=False)
    room.run(temperature=90)
    return room


def test_acknowledged_then_cleared(room):
    assert room.command("ack", alarm_id=room.last_id, by="day shift") == [f"acknowledged {HOT}"]
    assert room.events[-1]["by"] == "day shift"
    assert room.board.get(room.last_id).verdict == 0
    room.restart()
    assert room.run() == [CLEARED]
    assert [event["state"] for event in room.events] == ["unacknowledged", "acknowledged", "normal"]


def test_cleared_then_acknowledged(room):
    room.run()
    room.restart()
    assert [(alarm.id, alarm.state) for alarm in room.board.live()] == [(room.last_id, "returned")]
    room.command("ack")
    assert [event["state"] for event in room.events] == ["unacknowledged", "returned", "normal"]
    assert room.board.live() == []


def test_a_shelf_hides_later_episodes_and_ends_by_itself(room):
    first = room.last_id
    assert room.command("shelve", alarm_id=first, **SHELF) == [f"shelved {HOT}"]
    assert room.states["pump"]["state"] == "alarm"
    assert room.run(10, temperature=lambda i: 90 if i % 2 else 60) == [CLEARED]
    room.restart()
    [shelf] = room.board.shelves()
    assert (shelf.reason, shelf.by, shelf.due) == (SHELF["reason"], "night shift", START + 3601)
    assert room.wait(DAY) == [f"unshelved {HOT}", RAISED]
    assert room.events[-2]["alarm_id"] == first != room.last_id
    assert room.events[-2]["ts"] == shelf.due
    assert room.board.shelves() == []


def test_unshelving_asks_for_acknowledgement_again(room):
    room.command("ack")
    room.command("shelve", **SHELF)
    assert room.command("unshelve", alarm_id=room.last_id) == [f"unshelved {HOT}"]
    assert room.events[-1]["state"] == "unacknowledged"
    assert room.wait(DAY) == []


def test_a_shelf_hides_no_other_condition(room):
    room.command("shelve", **SHELF)
    assert room.run(temperature=90, vibration=32767) == ["raised bad:vibration"]


def test_out_of_service_hides_alarms_and_reminds_daily(room):
    room.command("service", reason="overhaul")
    assert room.states["pump"]["state"] == "out_of_service"
    assert room.run() + room.run(temperature=90) == [CLEARED]
    room.restart()
    assert room.wait(DAY) == ["raised board:service"]
    assert room.wait(DAY) == ["cleared board:service", "raised board:service"]
    assert room.events[-1]["message"] == "It is still out of service, after 48 h."
    assert room.command("resume") == ["cleared board:service", RAISED]
    assert room.wait(2 * DAY) == []


@pytest.mark.parametrize(
    ("command", "fields", "reason"),
    [
        ("ack", {"alarm_id": "nothing"}, "has no alarm 'nothing'"),
        ("ack", {"machine": "_plant"}, "no alarm to acknowledge"),
        ("shelve", {"duration": 60}, "needs a reason"),
        ("shelve", {"reason": "noisy"}, "duration or an until"),
        ("shelve", {"reason": "noisy", "until": START - 1}, "duration or an until"),
        ("shelve", {"reason": "noisy", "duration": "31d"}, "30 days"),
        ("unshelve", {}, "no such shelved alarm"),
        ("service", {"machine": "_plant"}, "only a machine"),
        ("service", {"until": START - 1}, "duration or an until"),
        ("resume", {}, "not out of service"),
    ],
)
def test_a_bad_command_names_the_cause_and_changes_nothing(room, command, fields, reason):
    def stored():
        return [list(room.archive.find(table)) for table in ("alarms", "journal", "meta")]

    before = stored()
    assert room.command(command, **fields) == []
    assert not room.receipt["accepted"]
    assert reason in room.receipt["reason"]
    assert stored() == before


def test_a_command_reaches_only_its_own_machines_alarm(room):
    room.run(machines=["fan"])
    assert room.command("ack", "fan", alarm_id=room.last_id) == []


def test_a_retained_message_is_neither_obeyed_nor_a_sign_of_life():
    room = ControlRoom(period=10)
    room.run()
    room.now += 20
    replayed = [
        room.message("reading", "pump", {"temperature": 60})._replace(retain=True),
        room.message("command", "pump", {"command": "service"})._replace(retain=True),
    ]
    assert room.hear(room.engine.feed(replayed)) + room.wait(10) == ["raised silent"]


def test_shadow_mode_records_and_announces_what_stands_when_it_ends():
    room = ControlRoom({"shadow": True}, limits=LIMITS)
    assert room.run(3, temperature=lambda i: 60 if i % 2 else 90) == []
    assert len(room.board.past()) == 2
    room.restart({"shadow": False})
    assert room.wait(1) == [RAISED]
    assert room.board.raised["limit"] == 2


def test_chatter_is_three_raises_in_a_minute(room):
    room.run(4, every=20, temperature=lambda i: 90 if i % 2 else 60)
    assert room.board.deferred_figures(room.now)()["chattering"] == []
    room.restart()
    room.run(2, temperature=lambda i: 90 if i % 2 else 60)
    assert [e["chattering"] for e in room.events if e["event"] == "raised"] == [False] * 3 + [True]
    assert room.board.deferred_figures(room.now)()["chattering"] == [("pump", HOT)]
    assert room.board.deferred_figures(room.now + HOUR)()["chattering"] == []


def test_figures(room):
    room.run(1, [f"m{n}" for n in range(9)], temperature=90)
    assert not room.board.deferred_figures(room.now)()["flood"]
    room.run(2, temperature=lambda i: 90 if i % 2 else 60)
    for event, label in zip(room.events[:4], ["alarm", "alarm", "alarm", "normal"], strict=True):
        room.send("feedback", event["machine"], {"alarm_id": event["alarm_id"], "label": label})
    room.command("shelve", "m8", **SHELF)
    room.restart()
    figures = room.board.deferred_figures(room.now)()
    assert (figures["flood"], figures["last_10_minutes"], figures["standing"]) == (True, 11, 9)
    assert (figures["shelved"], figures["judged"], figures["real_share"]) == (1, 4, 0.75)
    assert (figures["worst"][0], len(figures["worst"])) == (("pump", 2), 10)
    assert [entry.action for entry in room.board.journal.entries("_plant")] == ["flood"]
    later = room.board.deferred_figures(room.now + DAY)()
    assert (later["flood"], later["last_day"], later["stale"]) == (False, 0, 9)


def test_the_journal_says_who_did_what_and_is_safe_in_a_spreadsheet(room):
    room.command("ack", by="=cmd|calc", note='checked, "twice";@SUM(A1)')
    room.restart()
    room.command("shelve", **SHELF)
    room.wait(HOUR)
    rows = list(csv.DictReader(io.StringIO(to_csv(room.board.journal.entries()))))[::-1]
    assert [(row["action"], row["by"]) for row in rows] == [
        ("raised", ""),
        ("acknowledged", "'=cmd|calc"),
        ("shelve", "night shift"),
        ("shelved", ""),
        ("unshelve", ""),
        ("unacknowledged", ""),
    ]
    assert rows[1]["note"] == 'checked, "twice";\'@SUM(A1)'
    assert (rows[1]["time"], rows[1]["alarm_id"]) == ("2027-01-15T08:00:01.000+00:00", room.last_id)


def test_open_alarms_and_holds_survive_in_the_store(tmp_path):
    with closing(open_store(tmp_path)) as store:
        room = ControlRoom(archive=store, limits=LIMITS, period=False)
        room.run(1, ["pump", "fan"], temperature=90)
        room.command("shelve", **SHELF)
        room.command("service", "fan")
        store.trim("alarms", room.now + DAY, 0)
        store.commit()
    with closing(open_store(tmp_path)) as room.archive:
        room.restart()
        assert {alarm.state for alarm in room.board.open()} == {"shelved", "out_of_service"}
        assert room.wait(HOUR) + room.run() == [f"unshelved {HOT}", CLEARED]


STEPS = st.sampled_from(
    ["hot", "cool", "ack", "shelve", "unshelve", "service", "resume", "wait", "restart", "all"]
)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(STEPS, min_size=10, max_size=40))
def test_whatever_happens_an_alarm_is_raised_once_and_cleared_once(steps):
    room, plant = ControlRoom(limits=LIMITS, period=1000), ["pump", *"abcde"]
    room.run(1, plant)
    for step in steps:
        if step in ("hot", "cool", "all"):
            room.run(1, plant if step == "all" else ["pump"], temperature=90 * (step == "hot"))
        elif step == "wait":
            room.wait(HOUR)
        elif step == "restart":
            room.restart()
        else:
            room.command(step, **SHELF)
    room.command("resume")
    room.run(1, plant)
    heard = defaultdict(list)
    for event in room.events:
        heard[event["alarm_id"]].append(event["event"])
    for names in heard.values():
        assert (names[0], names.count("raised"), names.count("cleared")) == ("raised", 1, 1)
    assert len({event["event_id"] for event in room.events}) == len(room.events)
    assert room.board.open() == []


def test_ids_are_unique_and_do_not_depend_on_batches():
    def events(size):
        room = ControlRoom(limits=LIMITS)
        bodies = [{"temperature": 90 if i % 2 else 60} for i in range(40)]  # all at one instant
        messages = [room.message("reading", machine, body) for body in bodies for machine in "ab"]
        for start in range(0, len(messages), size):
            room.hear(room.engine.feed(messages[start : start + size]))
        return room.events

    assert events(1) == events(80)
    assert len({event["alarm_id"] for event in events(7)}) == 40


def test_the_manual_shows_the_life_cycle_as_it_is():
    manual = (Path(__file__).parent.parent / "docs/alarms.md").read_text("utf-8")
    for state, steps in LIFE_CYCLE.items():
        moves = (steps.get(step, "") for step in ("raise", "ack", "clear", "recur", "show"))
        assert f"| `{state}` | {' | '.join(moves)} |".replace("  ", " ") in manual
