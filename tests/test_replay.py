import csv
import gzip
import json
import sys
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner

from monitor import Engine, Message, Settings
from monitor.cli import main
from monitor.offline import sheets
from monitor.store.sqlite import open_store
from simulator import Fault, Plant
from simulator.publish import Publisher, record
from simulator.scenario import HOUR, MONDAY
from tests.rig import wait_for

T = MONDAY
CONFIG = "[profiles.default]\nwarmup = 400\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.toml", CONFIG)


def write(name, text):
    Path(name).write_text(text, "utf-8")


def history(name="pump.csv", *, rows=3000, rough=(), faults=(), start=T, header="vibration"):
    """A reading a second, whose vibration is far too high in `rough` and labelled in `faults`."""
    rng, lines = Random(1), [f"time,temperature,{header},broken"]
    for i in range(rows):
        shake = rng.gauss(2, 0.1) + 2 * any(i in stretch for stretch in rough)
        broken = any(i in stretch for stretch in faults)
        lines.append(f"{start + i},{rng.gauss(60, 0.5):.2f},{shake:.3f},{broken:d}")
    write(name, "\n".join(lines))


def run(arguments):
    return CliRunner().invoke(main, ["replay", *arguments.split()], catch_exceptions=False)


def replay(arguments):
    result = run(f"{arguments} --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def learned(outcome):
    return [alarm for alarm in outcome["episodes"] if alarm["kind"] == "learned"]


def test_out_has_every_reading_and_marks_the_alarm(tmp_path):
    history(rough=[range(1000, 1100)])
    [alarm] = learned(replay("pump.csv --config a.toml --out rows.csv"))
    rows = rows_of(tmp_path / "rows.csv")
    assert list(rows[0]) == ["machine", "ts", "temperature", "vibration", "score", "alarm"]
    assert [float(row["ts"]) for row in rows] == [T + i for i in range(3000)]
    marked = [float(row["ts"]) for row in rows if row["alarm"] == "1"]
    assert (marked[0], marked[-1] + 1) == (alarm["raised"], alarm["cleared"])
    assert T + 1000 <= alarm["raised"] < T + 1010
    assert rows[0]["score"] == "" and float(rows[1050]["score"]) > 0


def test_a_recording_keeps_what_is_good(tmp_path):
    def line(machine, payload, tst="2026-01-05T01:00:00.500000Z+0100", retain=0):
        fields = {"tst": tst, "topic": f"monitor/reading/{machine}", "retain": retain}
        return json.dumps(fields | {"payload": payload}) + "\n"

    lines = [
        line("a", '{"x": 1}'),
        line("=b", '{"score": 2, "x": 3}', tst=T + 1),
        line("a", '{"y": 4}', tst="2026-01-05T00:00:02Z"),
        line("a", '{"x": 5}', retain=1),
        line("a", None),
        line("a", '{"x": 6}')[:30],
    ]
    write("r.log", "".join(lines))
    notes = replay("r.log --out rows.csv")["notes"]
    rows = rows_of(tmp_path / "rows.csv")
    assert [
        (r["machine"], float(r["ts"]) - T, r["x"], r["y"], r["score (channel)"]) for r in rows
    ] == [
        ("a", 0.5, "1", "", ""),
        ("'=b", 1, "3", "", "2"),
        ("a", 2, "", "4", ""),
    ]
    assert "line 6" in notes[0]


def test_a_backtest_counts_found_missed_and_false():
    history(
        rough=[range(1000, 1100), range(2000, 2050)], faults=[range(990, 1100), range(2700, 2750)]
    )
    outcome = replay("pump.csv --config a.toml --label broken --no-feedback")
    assert [outcome[key] for key in ("faults", "found", "false_alarms", "labels")] == [2, 1, 1, 0]
    assert 10 <= outcome["median_delay"] < 20
    assert outcome["machines"][0]["by_day"] == {"2026-01-05": outcome["alarms"]}


def test_feedback_comes_late_however_the_file_is_cut(monkeypatch, tmp_path):
    history(rough=[range(1000, 1100)], faults=[range(1000, 1100), range(2000, 2050)])

    def scores(options):
        replay(f"pump.csv --config a.toml --label broken --out rows.csv {options}")
        return [row["score"] for row in rows_of(tmp_path / "rows.csv")]

    alone, taught = scores("--no-feedback"), scores("--delay 5m")
    assert alone[:1300] == taught[:1300] and alone != taught
    monkeypatch.setattr(sheets, "BLOCK", 999)
    assert scores("--delay 5m") == taught


def test_an_alarm_just_after_a_missed_fault_does_not_excuse_it():
    history(rows=1600, rough=[range(1100, 1150)], faults=[range(1000, 1050)])
    outcome = replay("pump.csv --config a.toml --label broken --delay 5m")
    [model] = outcome["models"]
    assert (outcome["found"], outcome["labels"] - outcome["alarms"]) == (0, 1)
    assert model["mistakes"] == {"false_alarm": 1, "miss": 1}


def test_a_gzipped_recording_is_known_by_its_content():
    line = {"tst": T, "topic": "monitor/reading/a", "payload": '{"x": 1}'}
    Path("plant.log.gz").write_bytes(gzip.compress(json.dumps(line).encode()))
    assert [(m["machine"], m["first"]) for m in replay("plant.log.gz")["machines"]] == [("a", T)]


def test_files_are_machines_and_their_end_is_no_silence(tmp_path):
    for folder, start in (("north", T), ("south", T + 300)):
        (tmp_path / folder).mkdir()
        history(f"{folder}/1.csv", rows=600, start=start, header=folder)
    outcome = replay("south/1.csv north/1.csv --config a.toml")
    assert {m["machine"]: m["channels"] for m in outcome["machines"]} == {
        "north-1": ["temperature", "north"],
        "south-1": ["temperature", "south"],
    }
    assert (outcome["readings"], outcome["alarms"]) == (1200, 0)


def test_a_recording_teaches_as_it_did_live():
    CliRunner().invoke(main, ["simulate", "separable", "--count", "300", "--out", "s.jsonl"])
    write("b.toml", '[profiles.default]\nfeatures = "standard"\nlearner = "classic"\nwarmup = 0')
    [model] = replay("s.jsonl --config b.toml")["models"]
    assert model["labels"] == 300 and sum(model["mistakes"].values()) < 30


def test_a_gap_is_silence_only_against_a_stated_period():
    write("t.csv", "time,x\n" + "".join(f"{T + t},{t}.5\n" for t in (*range(20), 500)))
    write("b.toml", CONFIG + "period = 1")
    assert [replay(f"t.csv --config {name}")["alarms"] for name in ("a.toml", "b.toml")] == [0, 1]


def test_units_in_headers_meet_limits_in_ours():
    write("t.csv", f"time,Temperature (°F),Flow [l/min]\n{T},140,7\n{T + 1},212,2\n")
    limits = "limits.temperature.high_alarm = 90\nlimits.flow.low_alarm = 5"
    write("b.toml", CONFIG + limits)
    messages = [alarm["message"] for alarm in replay("t.csv --config b.toml")["episodes"]]
    assert len(messages) == 2 and "100 °C" in str(messages) and "2 l/min" in str(messages)


def test_two_configurations_share_one_report_in_which_names_stay_text(tmp_path):
    history("<i>.csv", rough=[range(1000, 1100)], faults=[range(1000, 1100)], header="<script>")
    write("b.toml", "[profiles.default]\nwarmup = 5000")
    arguments = "<i>.csv --config a.toml --compare b.toml --label broken --report r.html"
    outcome = replay(arguments)
    assert (outcome["found"], outcome["compared"]["found"]) == (1, 0)
    assert "1 | 0" in run(arguments).stdout

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := (tmp_path / "r.html").read_text())
    assert {"value", "baseline", "alarm", "fault"} <= {a.get("class") for _, a in tags}
    assert not any(tag == "script" or "src" in a or "href" in a for tag, a in tags)
    assert "Replay of &lt;i&gt;.csv" in page and "Alarms, b.toml" in page


def test_history_commissions_a_daemon(tmp_path):
    history()
    replay("pump.csv --config a.toml --machine p7 --state new")
    with closing(open_store(tmp_path / "new")) as store:
        engine = Engine(Settings.model_validate({"profiles": {"default": {"warmup": 400}}}), store)
        later = [T + 1000 * HOUR + i for i in range(20)]
        body = b'{"temperature": 60, "vibration": 5}'
        published = engine.feed([Message("monitor/reading/p7", body, now) for now in later])
    assert "learned" in [json.loads(m.payload)["kind"] for m in published if "/alarm/" in m.topic]
    assert "already holds" in run("pump.csv --state new").stderr


def test_a_failed_replay_leaves_no_state_and_no_rows(tmp_path):
    write("t.csv", "time,x\n2026-01-05,2.5\n2026-13-45,2.5\n")
    assert "row 3" in run("t.csv --state new --out rows.csv").stderr
    assert not [*tmp_path.glob("new/*.db*"), *tmp_path.glob("rows.csv")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("none.csv", "no such file"),
        ("pump.csv --out pump.csv", "overwritten"),
        ("pump.csv --report none/r.html", "does not exist"),
        ("pump.csv --label fault", "not among the columns"),
        ("pump.csv --label temperature", "row 2"),
        ("pump.csv --timezone Mars", "Europe/Berlin"),
        ("pump.csv r.jsonl", "together"),
        ("r.jsonl", "mosquitto_sub"),
        ("t.xlsx", 'pip install ".[excel]"'),
    ],
)
def test_mistakes_are_named(arguments, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    history(rows=5)
    write("r.jsonl", '{"ts": 1, "x": 2}')
    write("t.xlsx", "")
    result = run(arguments)
    assert result.exit_code != 0 and cause in result.stderr


def test_the_daemon_raises_the_same_alarms_as_a_replay(broker, connect, start_daemon, tmp_path):
    def plant():
        kinds = enumerate(("imbalance", "overheating", "bearing"))
        faults = [
            Fault("p", kind, T + (2 + 2 * i) * HOUR, T + (2.5 + 2 * i) * HOUR) for i, kind in kinds
        ]
        return Plant(machines=["p"], rate=0.1, planned=faults, operator=False)

    with (tmp_path / "p.jsonl").open("wb") as file:
        record(plant().run(3000), file)
    readings = [json.loads(sent.payload) for sent in plant().run(3000)]
    write(
        "p.csv",
        "\n".join(",".join(map(str, r)) for r in [readings[0], *map(dict.values, readings)]),
    )
    alarms = replay("p.csv --config a.toml")["episodes"]
    assert alarms == replay("p.jsonl --config a.toml")["episodes"] and len(alarms) >= 2

    broker.configure("max_queued_messages 0")  # the simulator outruns a busy test machine
    broker.restart()
    daemon, client = start_daemon(CONFIG), connect("monitor/alarm/#")
    with Publisher(plant(), broker.url) as publisher:
        publisher.play(3000, speed=float("inf"))
    wait_for(lambda: daemon.metric("monitor_readings_total") == 3000, timeout=60)
    expected = {
        (alarm["alarm_id"], event, alarm[event])
        for alarm in alarms
        for event in ("raised", "cleared")
        if alarm[event]
    }
    events = client.wait("monitor/alarm/#", count=len(expected))
    assert {(e["alarm_id"], e["event"], e["ts"]) for e in events} == expected
