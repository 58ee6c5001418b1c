// Numbers, times and states, as an operator would say them.

import { h } from "./dom.js";

const digits = (most) => new Intl.NumberFormat("en", { maximumSignificantDigits: most });
const [SHORT, LONG] = [digits(3), digits(6)];

export function number(value, exact = false) {
  if (value == null) return "–";
  const size = Math.abs(value);
  const format = exact || size >= 1000 ? LONG : SHORT;
  const extreme = size >= 1e9 || (size && size < 1e-5);
  return (extreme ? value.toExponential(2) : format.format(value || 0)).replace(/^-/, "−");
}

export const quantity = (value, unit) => `${number(value)} ${value == null ? "" : unit}`.trim();
export const count = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function span(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

const local = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (seconds) => format.format(1000 * seconds);
};
const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const clock = local(TIME);
export const fineClock = local({ ...TIME, second: "2-digit" });
export const day = local({ day: "numeric", month: "short" });
export const moment = (seconds) => `${day(seconds)}, ${fineClock(seconds)}`;

// Each state has a shape as well as a word, so that none rests on colour.
const RING = "M8 2.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11";
export const STATES = {
  alarm: ["Alarm", "M8 4.5v4.2M8 11.2v.3", "M5 .8h6l4.2 4.2v6L11 15.2H5L.8 11V5z"],
  silent: ["Silent", "M5.3 5.3l5.4 5.4M10.7 5.3l-5.4 5.4", "M1.5 1.5h13v13h-13z"],
  warning: ["Warning", "M8 6v3.8M8 12.2v.2", "M8 .8l7.7 14H.3z"],
  out_of_service: ["Out of service", `${RING}M4.2 11.8l7.6-7.6`],
  learning: ["Learning", `${RING}M8 5v3l2 1.5`],
  stopped: ["Stopped", `${RING}M6.5 6v4M9.5 6v4`],
  normal: ["Normal", `${RING}M5.7 8.2l1.6 1.6l3-3.4`],
};

export function icon(state) {
  const [, line, solid] = STATES[state];
  return h(
    `svg.icon.${state}`,
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    solid && h("path.solid", { d: solid }),
    h("path.stroke", { d: line }),
  );
}

export const badge = (state) => h(`span.badge.${state}`, icon(state), STATES[state][0]);
export const machineLink = (id) => `#/machines/${encodeURIComponent(id)}`;

/** A row of figures, each a caption over its value. */
export const figures = (pairs) =>
  h(
    "dl.figures",
    pairs.map(([caption, value]) => h("div", h("dt", caption), h("dd", value))),
  );

/** Buttons of which one is pressed. `choices` holds pairs of a value and its caption. */
export const switcher = (label, choices, chosen, choose) =>
  h(
    "div.switcher",
    { role: "group", "aria-label": label },
    choices.map(([value, caption]) =>
      h("button", { "aria-pressed": `${value === chosen}`, onclick: () => choose(value) }, caption),
    ),
  );
