// What a profile's model has learned, and how well it is doing.

import { get } from "./api.js";
import { boundary } from "./boundary.js";
import { axes, line, scale, stretched, ticks } from "./chart.js";
import { h } from "./dom.js";
import {
  count,
  counted,
  figures,
  icon,
  moment,
  number,
  percent,
  sentence,
  switcher,
} from "./words.js";

const WEIGHTS = 13;
const VERSIONS = 6;
const AXES = {
  raw: "In the sensors' own units.",
  standard: "In standard deviations from each machine's mean.",
  condition: "For a sudden move from the baseline, in spreads. The model also weighs slow change.",
};

export function learning(app, chosen) {
  const choose = (profile) => void (location.hash = `#/learning/${encodeURIComponent(profile)}`);
  return {
    async load({ models }) {
      chosen ||= models.reduce((best, model) =>
        model.labels > best.labels ? model : best,
      ).profile;
      return Promise.all([
        get(["models", chosen]),
        get(["models", chosen, "versions"], { limit: VERSIONS }),
      ]);
    },
    draw: ([model, versions], { models }) => [
      h(
        "div.heading",
        h("h1", "Learning"),
        switcher(
          "Profile",
          models.map(({ profile }) => [profile, profile]),
          chosen,
          choose,
        ),
      ),
      !model.fitting &&
        h(
          "p.banner.warning",
          icon("warning"),
          h("strong", "This model has stopped fitting"),
          "Check the recent feedback, or try another learner.",
        ),
      figures([
        ["Learner", `${model.learner}, on ${model.features} features`],
        ["Version", `${count(model.version)}${model.frozen ? ", frozen" : ""}`],
        ["Labels", count(model.labels)],
        ["False alarms", count(model.mistakes.false_alarm)],
        ["Misses", count(model.mistakes.miss)],
        ["Recent mistakes", percent(model.labels ? model.recent_mistake_rate : null)],
      ]),
      h(
        "div.panels",
        model.boundary &&
          panel("Decision boundary", AXES[model.features], boundary(model.boundary)),
        panel(
          "Weights",
          "A bar to the right pushes towards an alarm, and one to the left against.",
          weights(model),
        ),
        panel(
          "Mistakes",
          "Each label is scored before it is learned from. A flat line means no new mistakes.",
          mistakes(model),
        ),
        Object.keys(model.challengers).length > 0 &&
          panel(
            "Challengers",
            "They learn from the same labels, and never alarm.",
            challengers(model),
          ),
        panel(
          "Latest changes",
          "Every change to the weights is a version that can be restored.",
          changes(versions),
        ),
      ),
    ],
  };
}

const panel = (title, about, body) =>
  h("section.panel", { key: title }, h("h2", title), h("p.quiet", about), body);

const table = (header, rows) =>
  h(
    "table",
    h(
      "thead",
      h(
        "tr",
        header.map((text) => h("th", text)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          row.map((cell) => h("td", cell)),
        ),
      ),
    ),
  );

function weights(model) {
  const all = Object.entries(model.weights);
  const least = all.map(([, weight]) => Math.abs(weight)).sort((a, b) => b - a)[WEIGHTS - 1] ?? 0;
  // In the model's own order, so that the bars move and the rows stay.
  const shown = all
    .filter(([, weight]) => Math.abs(weight) >= least && (weight || all.length <= WEIGHTS))
    .slice(0, WEIGHTS);
  const rows = [...shown, ["bias", model.bias]];
  const reach = Math.max(...rows.map(([, weight]) => Math.abs(weight))) || 1;
  const row = ([name, weight]) => {
    const width = (50 * Math.abs(weight)) / reach;
    return h(
      "li",
      h(
        "span",
        model.features === "condition"
          ? name.replace(/:(\w+)$/, ": $1").replace(/_([a-z]+)$/, " $1")
          : name,
      ),
      h(
        "svg",
        { "aria-hidden": "true" },
        h("rect", {
          x: `${weight < 0 ? 50 - width : 50}%`,
          y: 3,
          width: `${width}%`,
          height: 12,
          rx: 2,
        }),
        h("line", { x1: "50%", x2: "50%", y1: -4, y2: 22 }),
      ),
      h("span.value", number(weight)),
    );
  };
  const hidden = all.length - shown.length;
  return [
    h("ul.weights", rows.map(row)),
    hidden > 0 && h("p.quiet", `And ${counted(hidden, "smaller weight")}.`),
  ];
}

function mistakes({ outcomes, labels, mistakes: { false_alarm, miss } }) {
  if (!outcomes) return h("p.empty", "No feedback yet.");
  const [first, total] = [labels - outcomes.length, false_alarm + miss];
  const before = total - outcomes.replaceAll("0", "").length;
  const top = Math.max(total + (total - before) / 10, before + 4.5);
  const [x, y] = [scale(first, labels), scale(top, before)];
  let sum = before;
  const steps = [...outcomes].map((outcome, i) => [x(first + i + 1), y((sum += Number(outcome)))]);
  const whole = (low, high, at) =>
    ticks(low, high, 5)
      .filter(Number.isInteger)
      .map((value) => [at(value), count(value)]);
  return h(
    "figure.chart.tall",
    h("figcaption", h("strong", "mistakes so far"), h("span.quiet", "against labels given")),
    h(
      "svg.plot",
      { role: "img", "aria-label": `${counted(total, "mistake")} in ${counted(labels, "label")}` },
      h("rect.ground", { width: "100%", height: "100%" }),
      axes(whole(first, labels, x), whole(before, top, y)),
      stretched(h("path.curve", { d: line([[0, 100], ...steps]) })),
    ),
  );
}

function challengers(model) {
  const row = (name, { mistakes: { false_alarm, miss }, recent_mistake_rate }) => [
    name,
    count(false_alarm),
    count(miss),
    percent(recent_mistake_rate),
  ];
  const others = Object.entries(model.challengers).map((entry) => row(...entry));
  return table(
    ["Learner", "False alarms", "Misses", "Recent"],
    [row(`${model.learner} (live)`, model), ...others],
  );
}

function changes(versions) {
  const cause = ({ cause: name, label, machine, by, to }) =>
    name === "feedback"
      ? `${label > 0 ? "Fault" : "Normal"} on ${machine}`
      : `${sentence(name)}${to == null ? "" : ` to ${to}`}${by ? ` by ${by}` : ""}`;
  return table(
    ["Version", "When", "Cause"],
    versions.map((each) => [count(each.version), each.at ? moment(each.at) : "–", cause(each)]),
  );
}
