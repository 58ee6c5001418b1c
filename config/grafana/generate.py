"""Writes the dashboards: `make dashboards`.

Totals are summed and models are taken by `max`, so the same panels serve a daemon and a cluster.
"""

from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    table,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model

FOLDER = Path(__file__).parent / "dashboards"
SOURCE = style.DataSourceRef(type_val="prometheus", uid="monitor-prometheus")
TAG = "sensor-monitor"
CALM, WARNING, ALARM = "#8e9299", "orange", "red"
TROUBLE = {"alarm": ALARM, "silent": "purple", "warning": WARNING, "out_of_service": "blue"}
MACHINE_LINK = "/d/monitor-machine?var-machine=${__data.fields.machine:percentencode}"
LAST = common.ReduceDataOptions().calcs(["lastNotNull"])

Panel = Any  # the SDK's builders have the same methods, but no common type


def panel(builder: Panel, title: str, width: int, height: int, queries: dict[str, str]) -> Panel:
    """`queries` maps each legend to its PromQL."""
    builder.title(title).span(width).height(height).datasource(SOURCE)
    for name, (legend, expr) in zip("ABCDEF", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(name).expr(expr).legend_format(legend)
        query = query.range() if isinstance(builder, timeseries.Panel) else query.instant()
        if isinstance(builder, table.Panel):
            query.format("table")
        builder.with_target(query)
    return builder


def steps(base: str, *above: tuple[float, str]) -> dashboard.ThresholdsConfig:
    levels = [model.Threshold(None, base), *(model.Threshold(*step) for step in above)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def number(title: str, expr: str, trouble: str = CALM, width: int = 4) -> Panel:
    """Grey at zero, and in the colour of trouble from one up."""
    return (
        panel(stat.Panel(), title, width, 4, {title: expr})
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(LAST)
        .thresholds(steps(CALM, (1, trouble)))
        .unit("short")
    )


def flag(title: str, expr: str, good: str, bad: str) -> Panel:
    words = {"1": model.ValueMappingResult(good, CALM), "0": model.ValueMappingResult(bad, ALARM)}
    return number(title, expr).mappings([model.ValueMap(words)])


def graph(title: str, queries: dict[str, str], unit: str = "short", width: int = 12) -> Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM)
    return (
        panel(timeseries.Panel(), title, width, 8, queries)
        .legend(legend.display_mode(style.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI))
        .show_points(style.VisibilityMode.NEVER)
        .unit(unit)
    )


def guided(builder: Panel, *guides: tuple[float, str]) -> Panel:
    dashed = common.GraphThresholdsStyleConfig().mode(style.GraphThresholdsStyleMode.DASHED)
    return builder.thresholds(steps(CALM, *guides)).thresholds_style(dashed)


def coloured(builder: Panel, colours: dict[str, str]) -> Panel:
    """By patterns of series names. A later pattern wins."""
    for pattern, colour in colours.items():
        fixed = model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
        builder.override_by_regexp(pattern, [fixed])
    return builder


def listing(title: str, expr: str, value: str, width: int = 12) -> Panel:
    """A row a series, with a link to its machine."""
    tidy = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    link = model.DynamicConfigValue("links", [{"title": "Machine", "url": MACHINE_LINK}])
    return (
        panel(table.Panel(), title, width, 9, {"": expr})
        .with_transformation(model.DataTransformerConfig("organize", options=tidy))
        .override_by_name("machine", [link])
    )


def bars(title: str, legend: str, expr: str, width: int = 12) -> Panel:
    return (
        panel(bargauge.Panel(), title, width, 9, {legend: expr})
        .orientation(style.VizOrientation.HORIZONTAL)
        .display_mode(style.BarGaugeDisplayMode.BASIC)
        .reduce_options(LAST)
        .thresholds(steps(CALM))
    )


def variable(name: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def board(title: str, panels: list[Panel]) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Sensor monitor").type(model.DashboardLinkType.DASHBOARDS)
    built = (
        dashboard.Dashboard(title)
        .uid(f"monitor-{title.lower()}")
        .tags([TAG])
        .link(others.tags([TAG]).keep_time(True).placement(None))
        .time("now-1h", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
    )
    for panel_id, builder in enumerate(panels, 1):
        built.with_panel(builder.id(panel_id))
    return built


def rate(counter: str) -> str:
    return f"rate({counter}[$__rate_interval])"


def plant() -> dashboard.Dashboard:
    def machines(state: str) -> str:
        return f'sum(monitor_machines{{state="{state}"}})'

    by_state = graph("Machines by condition", {"{{state}}": "sum by (state) (monitor_machines)"})
    by_state.stacking(common.StackingConfig().mode(style.StackingMode.NORMAL)).fill_opacity(60)
    recent = graph("Alarms in 10 minutes", {"raised": 'sum(monitor_alarms_recent{window="10m"})'})
    recent.description("ISA-18.2: an operator can handle about one. More than ten is a flood.")
    return board(
        "Plant",
        [
            number("In alarm", machines("alarm"), ALARM),
            number("With a warning", machines("warning"), WARNING),
            number("Silent", machines("silent"), TROUBLE["silent"]),
            number("Unacknowledged alarms", "sum(monitor_alarms_unacknowledged)", WARNING),
            number("Machines with no limit", "sum(monitor_machines_without_limit)"),
            number("Alarms judged real", 'sum(monitor_alarms_judged{verdict="real"})'
                   " / sum(monitor_alarms_judged)").unit("percentunit"),
            coloured(by_state, {".*": CALM, "stopped|learning": "#5b6068"} | TROUBLE),
            guided(coloured(recent, {".*": CALM}), (1, WARNING), (10, ALARM)).axis_soft_max(12),
            listing("Open alarms", "sum by (machine, kind, severity) (monitor_machine_alarm)",
                    "alarms").no_value("No open alarms"),
            bars("Most alarms in the last day", "{{machine}}",
                 "topk(10, sum by (machine) (monitor_alarms_worst))").no_value("No alarms"),
            graph("Sensor health", {
                "channels not working": "sum(1 - monitor_channel_working)",
                "silent machines": machines("silent"),
                "sensor alarms": 'sum(monitor_alarms_standing{kind="sensor"})',
            }),
            graph("Hidden and stale alarms", {
                name: f"sum(monitor_alarms_{name})"
                for name in ("shelved", "suppressed", "stale", "chattering")
            }),
        ],
    )  # fmt: skip


def machine() -> dashboard.Dashboard:
    def of(metric: str, by: str = "") -> str:
        return f'max by ({by}) (monitor_machine_{metric}{{machine="$machine"}})'

    def of_channel(metric: str, by: str = "") -> str:
        selector = '{machine="$machine", channel=~"$channel"}'
        return f"max by ({by}) (monitor_channel_{metric}{selector})"

    baseline, spread = of_channel("baseline"), of_channel("spread")
    lines = {
        "value": of_channel("value"),
        "baseline": baseline,
        "baseline + 3 σ": f"{baseline} + 3 * {spread}",
        "baseline − 3 σ": f"{baseline} - 3 * {spread}",
        "{{limit}}": of_channel("limit", "limit"),
    }
    channel = graph("$channel", lines, "none", 24).repeat("channel").repeat_direction("v")
    colours = {"value": "blue", "baseline.*": CALM, ".*_warning": WARNING, ".*_alarm": ALARM}
    score = graph("Score (above 0 is on the alarm side)", {"score": of("score")}, width=24)
    state = panel(stat.Panel(), "Condition", 8, 4, {"{{state}}": of("state", "state")})
    state.text_mode(style.BigValueTextMode.NAME).reduce_options(LAST)
    working = 'monitor_channel_working{machine="$machine"}'
    channels = variable("channel", working).multi(True).include_all(True)
    alarms = (
        dashboard.AnnotationQuery()
        .name("Alarms")
        .datasource(SOURCE)
        .enable(True)
        .icon_color(ALARM)
        .expr(of("alarm", "kind, severity"))
        .title_format("{{kind}} {{severity}}")
        .step("10s")
        .placement(None)
    )
    panels = [
        coloured(state, {".*": CALM} | TROUBLE),
        number("Since the last reading", of("age_seconds"), width=8).unit("s"),
        number("Channels not working", f"sum(1 - {working})", WARNING, 8),
        guided(coloured(score, {".*": "blue"}), (0, ALARM)),
        coloured(channel, colours),
    ]
    return (
        board("Machine", panels)
        .with_variable(variable("machine", "monitor_machine_state"))
        .with_variable(channels.current(model.VariableOption(text="All", value="$__all")))
        .annotation(alarms)
    )


def learning() -> dashboard.Dashboard:
    def of(metric: str, by: str = "") -> str:
        return f'max by ({by}) (monitor_{metric}{{profile="$profile"}})'

    mistakes = f"sum({of('mistakes_total', 'kind')})"
    challengers = f"sum by (challenger) ({of('challenger_mistakes_total', 'challenger, kind')})"
    kinds = graph("False alarms against misses", {"{{kind}}": of("mistakes_total", "kind")})
    panels = [
        number("Labels", of("model_labels_total")),
        number("Mistakes", mistakes),
        number("Recent mistakes", of("recent_mistake_ratio")).unit("percentunit"),
        number("Version", of("model_version")),
        flag("Fit", of("model_fitting"), "Fitting", "Not fitting"),
        flag("Weights", f"1 - {of('model_frozen')}", "Learning", "Frozen"),
        graph("Weights and bias", {
            "{{feature}}": of("weight", "feature"), "bias": of("bias")
        }, width=24),
        graph("Labels and mistakes, in all", {
            "labels": of("model_labels_total"), "mistakes": mistakes
        }),
        coloured(kinds, {"false_alarm": WARNING, "miss": ALARM}),
        graph("Share of mistakes among recent labels", {
            "live": of("recent_mistake_ratio"),
            "{{challenger}}": of("challenger_recent_mistake_ratio", "challenger"),
        }, "percentunit"),
        graph("Challengers' mistakes, in all", {"live": mistakes, "{{challenger}}": challengers}),
    ]  # fmt: skip
    return board("Learning", panels).with_variable(variable("profile", "monitor_bias"))


def service() -> dashboard.Dashboard:
    process = '{job="sensor-monitor"}'
    return board(
        "Service",
        [
            flag("Daemon", f"min(up{process})", "Up", "Down"),
            flag("Broker", "min(monitor_broker_connected)", "Connected", "Lost"),
            flag("Store", "min(monitor_store_writable)", "Writable", "Cannot write"),
            flag("Alarms", "1 - max(monitor_shadow)", "Published", "Shadow mode"),
            number("Readings not stored", "sum(monitor_unstored_readings_total)", ALARM),
            number("Machines not charted", "sum(monitor_machines_omitted)"),
            graph("Throughput", {
                name: f"sum({rate(f'monitor_{name}_total')})" for name in ("readings", "messages")
            }, "cps"),
            graph("Lag: readings' age on arrival", {"median": "max(monitor_lag_seconds)"}, "s"),
            graph("Rejects by reason", {
                "{{reason}}": f"sum by (reason) ({rate('monitor_rejected_total')})",
                "clock corrected": f"sum({rate('monitor_clock_corrections_total')})",
            }, "cps"),
            graph("Load", {
                "loop busy": f"max({rate('monitor_busy_seconds_total')})",
                "CPU": f"max({rate(f'process_cpu_seconds_total{process}')})",
            }, "percentunit"),
            graph("Broker connection", {"{{instance}}": "monitor_broker_connected"}, "bool", 8),
            graph("Store", {
                "size": "max(monitor_store_bytes)", "free disk": "min(monitor_store_free_bytes)"
            }, "bytes", 8),
            graph("Memory", {
                "{{instance}}": f"process_resident_memory_bytes{process}"
            }, "bytes", 8),
        ],
    )  # fmt: skip


def dashboards() -> dict[str, str]:
    """By file name."""
    encoder = JSONEncoder(sort_keys=True, indent=1, ensure_ascii=False)
    makers = (plant, machine, learning, service)
    return {f"{make.__name__}.json": encoder.encode(make().build()) + "\n" for make in makers}


if __name__ == "__main__":
    for name, text in dashboards().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
