// One machine: its history, on which a drag reports a missed fault, its alarms and its labels.

import { get, send } from "./api.js";
import { card } from "./card.js";
import { channelChart, timeChart } from "./chart.js";
import { h } from "./dom.js";
import { Paced } from "./paced.js";
import { Selection } from "./selection.js";
import { badge, count, figures, moment, span, switcher } from "./words.js";

const SPANS = [
  [60, "1 min"],
  [900, "15 min"],
  [3600, "1 h"],
  [28800, "8 h"],
  [86400, "24 h"],
  [604800, "7 d"],
  [2592000, "30 d"],
];
const FIRST_READINGS = 800;
const CARDS = 5;

export function machine(app, id) {
  const path = ["machines", id];
  const charts = new Paced(app.draw);
  let length, history;
  let end = null; // follows the latest reading
  const look = (seconds, until) => {
    [length, end] = [seconds, until];
    selection.clear();
    app.refresh();
  };
  const selection = new Selection(app, id, (from, to) => look(to - from, to));

  return {
    async load() {
      const found = await get(path);
      length ??= (SPANS.find(([seconds]) => seconds >= FIRST_READINGS * (found.interval ?? 1)) ??
        SPANS.at(-1))[0];
      const to = end ?? found.ts ?? Date.now() / 1000;
      const from = Math.max(0, to - length);
      charts.want([[`${length} ${end}`, () => get([...path, "history"], { from, to })]]);
      const [alarms, labels] = await Promise.all([
        get(["alarms"], { show: "all", machine: id, from, to: end }),
        get([...path, "labels"]),
      ]);
      return { found, alarms, labels };
    },
    draw({ found, alarms, labels }, status) {
      // The chart holds still under a selection.
      if (!selection.stretch) history = charts.get(`${length} ${end}`) ?? history;
      const later = end + length / 2;
      return [
        heading(app, found),
        facts(found, status.now),
        h(
          "section.panel.history",
          h(
            "div.heading",
            switcher("Length of time", SPANS, length, (seconds) => look(seconds, end)),
            h(
              "button",
              { onclick: () => look(length, (end ?? history.to) - length / 2), disabled: !history },
              "‹ Earlier",
            ),
            h(
              "button",
              {
                onclick: () => look(length, later < found.ts ? later : null),
                disabled: end == null,
              },
              "Later ›",
            ),
            h("button", { onclick: () => look(length, null), disabled: end == null }, "Latest"),
            h(
              "button.plain.end",
              { onclick: () => selection.offer(history), disabled: !history },
              "Select a stretch",
            ),
          ),
          history && [drawCharts(found, history, alarms, labels, selection), legend(history)],
          selection.form(),
        ),
        h("h2.section", "Alarms in this stretch"),
        alarms.length
          ? h(
              "div.cards",
              alarms.slice(0, CARDS).map((alarm) => card(app, alarm)),
            )
          : h("p.empty", "None."),
        alarms.length > CARDS &&
          h("p.empty", "Choose a shorter or earlier stretch to see the others."),
        labels.length > 0 && [
          h("h2.section", "Feedback"),
          h(
            "ul.panel.labels",
            labels.slice(0, 20).map((label) => given(app, label)),
          ),
        ],
      ];
    },
  };
}

function heading(app, { machine: id, name, area, state, service }) {
  const command = (fields) => send(id, "command", fields);
  const resume = () => command({ command: "resume" });
  const takeOut = () => {
    const reason = prompt(`Why is ${id} out of service? It raises no alarm until it is put back.`);
    if (reason != null)
      app.act(() => command({ command: "service", reason }), `${id} is out of service.`, resume);
  };
  const rebaseline = () =>
    confirm(
      `Forget what was normal for ${id}, and learn it afresh? Do this only after a repair. It cannot be undone.`,
    ) && app.act(() => command({ command: "rebaseline" }), `${id} is learning a new baseline.`);
  return h(
    "div.heading",
    h("h1", name || id),
    badge(state),
    h("span.quiet", [name && id, area, service?.reason].filter(Boolean).join(" · ")),
    h(
      "span.end.group",
      service
        ? h(
            "button",
            { onclick: () => app.act(resume, `${id} is back in service.`) },
            "Put back in service",
          )
        : h("button", { onclick: takeOut }, "Take out of service"),
      h("button", { onclick: rebaseline }, "Learn a new baseline"),
    ),
  );
}

function facts({ profile, readings, labels, heard, has_limit, learning }, now) {
  const guards = [has_limit && "Fixed limits", !learning && "Model"].filter(Boolean).join(" and ");
  return figures([
    ["Last heard", heard ? `${span(now - heard)} ago` : "never"],
    ["Protected by", guards.replace("and M", "and m") || "Nothing yet"],
    ["Profile", h("a", { href: `#/learning/${encodeURIComponent(profile)}` }, profile)],
    ["Readings", count(readings)],
    ["Labels", count(labels)],
  ]);
}

function drawCharts(found, history, alarms, labels, selection) {
  const marks = {
    labels: labels.filter((label) => label.stretch && label.label === "alarm" && !label.retracted),
    selection: selection.stretch,
    cursor: selection.cursor,
    handlers: selection.handlers(history),
  };
  const about = (name) =>
    alarms.filter(({ causes }) => !causes.length || causes[0].channel === name);
  const score = {
    title: "model score",
    points: history.score,
    rules: [{ at: 0, text: "alarm above 0" }],
  };
  return [
    found.channels.map((channel) =>
      channelChart(channel, history, { ...marks, alarms: about(channel.channel) }),
    ),
    timeChart(score, history, {
      ...marks,
      alarms: alarms.filter(({ kind }) => kind === "learned"),
    }),
  ];
}

function legend({ sampled }) {
  const keys = {
    usual: "Commissioned baseline and range",
    alarm: "Alarm",
    warning: "Warning",
    labelled: "Reported fault",
  };
  return h(
    "p.legend",
    Object.entries(keys).map(([name, caption]) => h("span", h(`i.${name}`), caption)),
    h(
      "span.end",
      sampled && "Only parts of so long a stretch are shown. ",
      "Drag across a chart to report a missed fault.",
    ),
  );
}

function given(app, { id, machine: name, label, alarm_id, stretch, at, by, note, retracted }) {
  const [real, harmless] = alarm_id
    ? ["Alarm judged real", "Alarm judged false"]
    : ["Fault", "Normal"];
  const when = stretch
    ? ` at ${moment(stretch[0])}, for ${span(stretch[1] - stretch[0])}`
    : alarm_id
      ? ""
      : " example";
  const retract = () => app.act(() => send(name, "feedback", { retract: id }), "Withdrawn.");
  return h(
    "li",
    { key: id },
    h(
      "div",
      h(retracted ? "s" : "span", label === "alarm" ? real : harmless, when),
      h("p.quiet", [moment(at), by, note].filter(Boolean).join(" · ")),
    ),
    retracted
      ? h("span.quiet.end", "Withdrawn")
      : h("button.plain.end", { onclick: retract }, "Withdraw"),
  );
}
