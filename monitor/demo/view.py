"""What the demo shows. It knows only what any user can see: MQTT messages and /metrics."""

from collections import defaultdict, deque
from itertools import pairwise

import orjson
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from monitor.demo.stage import LESSONS, PLANT_SPEED, PUMPS
from monitor.message import Message

FILTERS = ["monitor/status", "monitor/alarm/+", "monitor/feedback/+"]
BARS = "▁▂▃▄▅▆▇█"
SPANS = 8


class View:
    def __init__(self, console_url: str) -> None:
        self.online = False
        self._console_url = console_url
        self._events: deque[Text] = deque(maxlen=50)
        self._weights: dict[str, dict[str, float]] = {}
        self._labels: dict[str, int] = defaultdict(int)
        self._progress: dict[str, list[tuple[int, float]]] = defaultdict(lambda: [(0, 0.0)])
        """For each profile, the totals of labels and of mistakes at each scrape."""

    def hear(self, message: Message) -> Text | None:
        """Returns a line for the log of events, if the message deserves one."""
        if message.topic == "monitor/status":
            self.online = message.payload == b"online"
            return None
        _, kind, machine = message.topic.split("/")
        profile = machine if machine in LESSONS else PUMPS
        self._labels[profile] += kind == "feedback"
        try:
            line = _line(kind, machine, orjson.loads(message.payload)) if profile == PUMPS else None
        except (ValueError, KeyError, TypeError):
            return None  # a visitor's own experiment, which the daemon answers by receipt
        if line:
            self._events.append(line)
        return line

    def scrape(self, metrics: str) -> None:
        mistakes: dict[str, float] = defaultdict(float)
        for family in text_string_to_metric_families(metrics):
            for name, labels, value, *_ in family.samples:
                if name == "monitor_mistakes_total":
                    mistakes[labels["profile"]] += value
                elif name in ("monitor_weight", "monitor_bias"):
                    weights = self._weights.setdefault(labels["profile"], {})
                    weights[labels.get("feature", "bias")] = value
        for profile, labelled in self._labels.items():
            if labelled > self._progress[profile][-1][0]:
                self._progress[profile].append((labelled, mistakes[profile]))

    def heading(self) -> Text:
        return Text.assemble(
            ("sensor-monitor demo", "bold"),
            f"   Console: {self._console_url}   Ctrl-C ends it.\n",
            f"Three pumps run at {PLANT_SPEED}× speed, with an operator who is late and can err.\n"
            "Two benches label every reading: a line separates one, and the other is noisy.",
        )

    def models(self) -> Table:
        table = Table(box=None, pad_edge=False, header_style="bold")
        for column in ("Model", "Labels", "Mistakes", "Mistake rate", "Weights"):
            table.add_column(column, no_wrap=column != "Weights")
        for profile in (*LESSONS, PUMPS):
            labels, mistakes = self._progress[profile][-1]
            weights = dict(self._weights.get(profile, {}))
            bias = weights.pop("bias", 0.0)
            largest = sorted(weights, key=lambda name: -abs(weights[name]))[:3]
            shown = [f"{name}={weights[name]:+.2f}" for name in sorted(largest)]
            trend = _trend(self._progress[profile]) if profile in LESSONS else ""
            text = Text("  ".join([*shown, f"bias={bias:+.2f}"]))
            table.add_row(profile, str(labels), f"{mistakes:.0f}", trend, text)
        return table

    def screen(self, height: int) -> RenderableType:
        events = list(self._events)[-max(1, height - 15) :] or [Text("The pumps are warming up.")]
        title = Text("Alarms and verdicts", "bold")
        return Group(self.heading(), "", self.models(), "", title, *events)


def _line(kind: str, machine: str, body: dict[str, str]) -> Text:
    if kind == "alarm":
        style = "red" if body["event"] == "raised" else "green"
        word = "ALARM" if body["event"] == "raised" else body["event"]
        text = f"{body['kind']} {body['alarm_id'][:8]}: {body['message'].removeprefix('Cleared: ')}"
    elif "alarm_id" in body:
        style, word = "cyan", "verdict"
        text = "a real fault" if body["label"] == "alarm" else "a false alarm"
        text = f"the operator calls alarm {body['alarm_id'][:8]} {text}"
    else:
        style, word, text = "cyan", "report", f"the operator found a missed fault: {body['note']}"
    line = "".join(filter(str.isprintable, f"{machine}  {text}"))
    return Text.assemble((f"{word:8} ", style), line, no_wrap=True, overflow="ellipsis")


def _trend(progress: list[tuple[int, float]]) -> str:
    """The share of labels that were mistakes, from the start, over spans that double in length."""
    last = len(progress) - 1
    marks = [progress[index] for index in sorted({0, *(last >> n for n in range(SPANS))})]
    rates = [min(1, (m1 - m0) / (n1 - n0)) for (n0, m0), (n1, m1) in pairwise(marks)]
    if not rates:
        return ""
    bars = "".join(BARS[round(rate / (max(rates) or 1) * (len(BARS) - 1))] for rate in rates)
    return f"{rates[0]:.0%} {bars} {rates[-1]:.0%}"
