import pytest

from monitor.cli.config import load_settings
from monitor.errors import UserError

CONFIG = """
machines = "machines.csv"
[profiles.pump]
limits.vibration = { high_warning = 1, high_alarm = 2, delay = 5 }
[profiles.fan]
machines = ["*"]
"""
CLEAN = """id,name,area,profile,vibration.iso,temperature.high_alarm
007,"Feed pump, east",Kühlhaus,pump,20816-3-group2-rigid,85.5
f1,,,,,
"""
SAVED = """\ufeffMachine list;;;;;;\r
\r
ID;Name;Area;Profile;Vibration ISO;Temperature high alarm;# Notes\r
007 ;Feed pump, east;Kühlhaus;pump;20816-3-group2-rigid;85,5;new seal\r
;;;;;;\r
f1\r
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "monitor.toml").write_text(CONFIG)
        if text is not None:
            (tmp_path / "machines.csv").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "monitor.toml")

    return load


@pytest.mark.parametrize("text", [CLEAN, SAVED, SAVED.replace(";", "\t")])
def test_a_row_names_a_machine_and_sets_its_profile_and_limits(load, text):
    settings = load(text)
    pump, protection = settings.machines["007"], settings.protection_of("007")
    assert (pump.name, pump.area) == ("Feed pump, east", "Kühlhaus")
    assert [settings.profile_of(machine) for machine in settings.machines] == ["pump", "fan"]
    assert protection.limit("vibration").thresholds() == {"high_warning": 2.8, "high_alarm": 4.5}
    assert protection.limit("vibration").delay == 5
    assert protection.limit("temperature").high_alarm == 85.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read the machine list"),
        ("", "no heading is `id`"),
        ("id,temperature.hihg_alarm\n", "unknown column .*hihg.* high_alarm"),
        ("id,name,Name\n", "two columns for name"),
        ("id\na\nb\na\n", "line 4: 'a' is listed in line 2 too"),
        ("id,name\na/b,x\n", "line 2: 'a/b' is not a machine id"),
        ("id,name\n,x\n", "line 2: '' is not a machine id"),
        ("id,t.high_alarm\na,4,5\n", "line 2: there are more cells than headings"),
        ('id,name\na,"x\nb,y\n', "close its quote"),
        ('id,name\na,"x\nb,"y"\n', "close its quote"),
        ("id,t.high_alarm\na,hot\n", "line 2: t.high_alarm: Input should be a valid number"),
        ("id;speed.high_alarm\na;1.500\n", "two ways; write 1500 or 1.5000"),
        ("id,t.low_alarm,t.high_alarm\na,5,1\n", "line 2: t: low_alarm"),
        ("id,profile\na,pumps\n", "no profile 'pumps'"),
    ],
)
def test_a_bad_list_names_the_place_and_the_fix(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_a_note_may_have_several_lines_and_a_number_no_break_spaces(load):
    machines = load('id;#;speed.high_alarm\na;"new seal;\nold shaft";1\u202f550,5\nb;;\n').machines
    assert list(machines) == ["a", "b"]
    assert machines["a"].limits["speed"].high_alarm == 1550.5


def test_another_encoding_is_refused(load):
    with pytest.raises(UserError, match="save it as CSV UTF-8"):
        load(CLEAN, "cp1252")


@pytest.mark.parametrize(
    "text",
    [
        "id,name,t.high_alarm\ntotal-1,Total,80\nTotal,1,80\n",
        'id,profile,t.high_alarm\ntotal-1,,\nSubtotal,1,\nGrand Total:,1,"1,080"\n',
        "name,id\nTotal,total-1\nTOTAL,1\n",
        "name,id\nTotal,total-1\nTotal: 1 machines,\n",
    ],
)
def test_a_total_row_is_not_a_machine(load, text):
    assert list(load(text).machines) == ["total-1"]
