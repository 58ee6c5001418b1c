// Charts over time. Positions are percentages, so a chart fits any width without being measured.

import { h } from "./dom.js";
import { clock, day, fineClock, moment, number, quantity } from "./words.js";

const TIME_STEPS = [
  1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800,
  604800,
];
const NEAR = 2; // a limit is drawn if it is within this many times the data's range
const BREAK = 8; // a line is broken at a gap this many times the usual one

/** Maps [low, high] to [0, 100]. */
export const scale = (low, high) => (value) =>
  Math.round((1e4 * (value - low)) / (high - low || 1)) / 100;

/** About `most` round values between low and high. */
export function ticks(low, high, most = 4) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  return multiples(low, high, power * [1, 2, 5, 10].find((m) => m * power >= rough));
}

function multiples(low, high, step, offset = 0) {
  const first = Math.ceil((low - offset) / step);
  const length = Math.min(Math.floor((high - offset) / step) - first + 1, 20) || 0;
  return Array.from({ length }, (_, i) => (first + i) * step + offset);
}

/** Grid lines and their captions. Each list holds pairs of a position and a text. */
export const axes = (across, up) => [
  up.map(([y, text]) => [
    h("line.grid", { x1: 0, x2: "100%", y1: `${y}%`, y2: `${y}%` }),
    h("text.up", { x: -8, y: `${y}%` }, text),
  ]),
  across.map(([x, text]) => h("text.across", { x: `${x}%`, y: "100%", dy: 16 }, text)),
];

/** For paths, whose coordinates cannot be percentages. */
export const stretched = (...paths) =>
  h("svg.inner", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, paths);

export function channelChart({ channel, unit, limits }, history, marks) {
  const rules = Object.entries(limits).map(([name, at]) => ({
    at,
    text: `${name.replace("_", " ")} ${number(at, true)}`,
    severity: name.split("_")[1],
  }));
  const points = Object.hasOwn(history.channels, channel) ? history.channels[channel] : [];
  return timeChart({ title: channel, unit, points, rules }, history, marks);
}

/**
 * `points` are [time, lowest, highest, baseline, spread], and `rules` are horizontal lines.
 * `marks` may hold `alarms`, `labels`, a `selection`, a `cursor` time, and pointer `handlers`.
 */
export function timeChart({ title, unit = "", points, rules }, { from, to, step }, marks) {
  const { alarms = [], labels = [], selection, cursor, handlers } = marks;
  const [low, high] = range(points, rules);
  const [x, y] = [scale(from, to), scale(high, low)];
  const band = (name, start, end, ...more) => {
    const [left, right] = [Math.max(x(start), 0), Math.min(x(end), 100)];
    const place = { x: `${left}%`, width: `${Math.max(right - left, 0.3)}%` };
    return (
      left <= right &&
      h(`svg.band.${name}`, place, h("rect", { width: "100%", height: "100%" }), more)
    );
  };
  const edge = h("rect.edge", { width: "100%", height: 3 });
  const inside = ({ at }) => low <= at && at <= high;
  const pointed = cursor != null && points.findLast(([time]) => time <= cursor);
  const runs = unbroken(points, step);
  return h(
    "figure.chart",
    { key: title },
    h(
      "figcaption",
      h("strong", title),
      h("span.quiet", unit),
      h(
        "span.quiet.end",
        pointed
          ? readout(pointed, unit)
          : rules
              .filter((r) => !inside(r))
              .map((r) => r.text)
              .join(" · "),
      ),
    ),
    h(
      "svg.plot",
      {
        role: "img",
        "aria-label": `${title} from ${moment(from)} to ${moment(to)}`,
        class: handlers && "selectable",
        ...handlers,
      },
      h("rect.ground", { width: "100%", height: "100%" }),
      axes(
        timeTicks(from, to).map(([time, text]) => [x(time), text]),
        ticks(low, high).map((at) => [y(at), number(at, true)]),
      ),
      alarms.map((alarm) => band(alarm.severity, alarm.raised, alarm.cleared ?? to, edge)),
      labels.map((label) =>
        band(
          "labelled",
          ...label.stretch,
          h("rect.edge", { y: "97%", width: "100%", height: "3%" }),
        ),
      ),
      stretched(
        h("path.usual", { d: usual(points, x, y) }),
        h("path.baseline", {
          d: line(points.filter((p) => p[3] != null).map((p) => [x(p[0]), y(p[3])])),
        }),
        h("path.trace", { d: runs.map((run) => trace(run, x, y)).join("") }),
      ),
      rules
        .filter(inside)
        .map(({ at, text, severity }) => [
          h("line.rule", { class: severity, x1: 0, x2: "100%", y1: `${y(at)}%`, y2: `${y(at)}%` }),
          h("text.rule", { x: 6, y: `${y(at)}%`, dy: -4 }, text),
        ]),
      selection && band("selection", Math.min(...selection), Math.max(...selection)),
      pointed &&
        h("line.cursor", { x1: `${x(pointed[0])}%`, x2: `${x(pointed[0])}%`, y1: 0, y2: "100%" }),
      !points.length && h("text.nothing", { x: "50%", y: "50%" }, "Nothing in this stretch"),
    ),
  );
}

function readout([time, low, high], unit) {
  return `${moment(time)} · ${low === high ? "" : `${number(low)} to `}${quantity(high, unit)}`;
}

function range(points, rules) {
  const values = points.flatMap(([, low, high, baseline]) => [low, high, baseline ?? low]);
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const reach = NEAR * (most - least || Math.abs(most));
  const near = rules.map(({ at }) => at).filter((at) => least - reach <= at && at <= most + reach);
  const [low, high] = [Math.min(least, ...near), Math.max(most, ...near)];
  const margin = (high - low || Math.abs(high) || 1) * 0.17;
  return [low - margin, high + margin];
}

function timeTicks(from, to) {
  const step = TIME_STEPS.find((seconds) => seconds >= (to - from) / 5) ?? (to - from) / 4;
  const midnight = 60 * new Date(1000 * to).getTimezoneOffset();
  const text = (time) =>
    (step < 60 ? fineClock : step < 86400 && (time - midnight) % 86400 ? clock : day)(time);
  const margin = (to - from) * 0.04;
  return multiples(from, to - margin, step, midnight).map((time) => [time, text(time)]);
}

/** Silence must show as a gap, not as a straight line. */
function unbroken(points, step) {
  const gaps = points.slice(1).map(([time], i) => time - points[i][0]);
  const longest = BREAK * Math.max(step, [...gaps].sort((a, b) => a - b)[gaps.length >> 1] ?? 0);
  const runs = [];
  points.forEach((point, i) =>
    i && gaps[i - 1] <= longest ? runs.at(-1).push(point) : runs.push([point]),
  );
  return runs;
}

export const line = (places) => (places.length ? `M${places.join("L")}` : "");

function outline(points, top, bottom) {
  return points.length ? `${line([...points.map(top), ...points.map(bottom).reverse()])}z` : "";
}

const trace = (run, x, y) =>
  outline(
    run,
    (p) => [x(p[0]), y(p[2])],
    (p) => [x(p[0]), y(p[1])],
  );

function usual(points, x, y) {
  const side = (spreads) => (p) => [x(p[0]), y(p[3] + spreads * p[4])];
  return outline(
    points.filter((p) => p[3] != null),
    side(3),
    side(-3),
  );
}
