// Every machine, the worst first. The daemon searches and sorts, so a page is all that travels.

import { get } from "./api.js";
import { h } from "./dom.js";
import {
  STATES,
  badge,
  clock,
  count,
  counted,
  day,
  figures,
  icon,
  machineLink,
  percent,
  quantity,
  sentence,
  span,
} from "./words.js";

const PAGE = 50;
const MOST = 500;
const CHANNELS = 3;
const NAMED = 12;

// Kept across visits, so that coming back from a machine finds the list as it was.
const filter = { search: "", state: null, limit: PAGE };

export function plant(app) {
  let typing;
  const narrow = (change) => {
    Object.assign(filter, { limit: PAGE }, change);
    clearTimeout(typing);
    typing = setTimeout(app.refresh, "search" in change ? 150 : 0);
  };
  return {
    load: () => get(["machines"], { ...filter, limit: filter.limit + 1, detail: true }),
    draw: (rows, status) => [
      h(
        "div.tiles",
        Object.keys(STATES).map((state) => tile(state, status.states[state], narrow)),
      ),
      alarmFigures(status),
      neverHeard(status.never_heard),
      h(
        "div.heading",
        h("h1", counted(status.machines, "machine")),
        status.without_limit > 0 &&
          h("span.quiet", `${count(status.without_limit)} with no fixed limit`),
        h("input", {
          type: "search",
          placeholder: "Search by id, name or area",
          "aria-label": "Search machines",
          maxlength: 200,
          value: filter.search,
          oninput: (event) => narrow({ search: event.target.value }),
        }),
      ),
      rows.length
        ? h(
            "ul.panel.machines",
            rows.slice(0, filter.limit).map((found) => row(found, status.now)),
          )
        : h(
            "p.empty",
            status.machines ? "No machine matches." : "No machine has sent a reading yet.",
          ),
      rows.length > filter.limit &&
        (filter.limit < MOST
          ? h("button.more", { onclick: () => narrow({ limit: filter.limit + PAGE }) }, "Show more")
          : h("p.empty", "Search to find the others.")),
    ],
  };
}

function tile(state, machines, narrow) {
  const chosen = filter.state === state;
  return h(
    "button.tile",
    {
      class: machines ? state : "none",
      "aria-pressed": `${chosen}`,
      onclick: () => narrow({ state: chosen ? null : state }),
    },
    h("strong", count(machines)),
    h("span", icon(state), STATES[state][0]),
  );
}

function alarmFigures({ alarms }) {
  const rate = count(alarms.last_10_minutes);
  return figures([
    ["Unacknowledged", count(alarms.unacknowledged)],
    ["Standing", count(alarms.standing)],
    ["Shelved", count(alarms.shelved)],
    [
      "Raised in 10 min",
      alarms.flood ? [rate, h("span.badge.warning", icon("warning"), "Flood")] : rate,
    ],
    [
      "Judged real",
      alarms.judged ? `${percent(alarms.real_share)} of ${count(alarms.judged)}` : "–",
    ],
  ]);
}

function neverHeard(ids) {
  const title = `${counted(ids.length, "listed machine")} never heard`;
  const some = ids.slice(0, NAMED).join(", ") + (ids.length > NAMED ? "…" : "");
  return ids.length > 0 && h("p.banner.silent", icon("silent"), h("strong", title), some);
}

function row(found, now) {
  const [worst] = found.open_alarms;
  const blamed = worst?.causes[0]?.channel;
  const shown = found.channels.slice(0, CHANNELS);
  const cause = found.channels.find(({ channel }) => channel === blamed);
  if (cause && !shown.includes(cause)) shown[0] = cause;
  const about = [found.name && found.machine, found.area].filter(Boolean).join(" · ");
  return h(
    "li.machine",
    { key: found.machine, class: found.state },
    badge(found.state),
    h(
      "div.who",
      h("a", { href: machineLink(found.machine) }, found.name || found.machine),
      about && h("span.quiet", about),
      h("p", found.service ? found.service.reason : worst && problem(found)),
    ),
    h(
      "div.gauges",
      shown.map((channel) => gauge(channel, channel === cause)),
    ),
    h("span.quiet.heard", found.heard ? `${span(now - found.heard)} ago` : "never"),
  );
}

/** A message tells of the moment at which it was raised, so it comes with that time. */
function problem({ open_alarms: [worst, ...others], ts }) {
  const when = (ts - worst.raised < 43200 ? clock : day)(worst.raised);
  const notes = [worst.shelf && "shelved", others.length && `+${others.length}`].filter(Boolean);
  return [
    h("span.quiet", `${when} `),
    sentence(worst.message),
    h("span.quiet", ` ${notes.join(", ")}`),
  ];
}

/** The mark is the value, and the band in the middle is three spreads around the baseline. */
function gauge({ channel, value, unit, baseline, spread, working }, blamed) {
  const at = (spreads) => 50 + Math.max(-48, Math.min(48, 17 * Math.asinh(spreads / 3)));
  const known = value != null && baseline != null;
  return h(
    "div.gauge",
    { class: blamed && "blamed" },
    h("span.quiet", channel),
    h("span.value", working ? quantity(value, unit) : "no signal"),
    h(
      "svg",
      { "aria-hidden": "true" },
      h("rect.track", { x: 0, y: 4, width: "100%", height: 4, rx: 2 }),
      known && [
        h("rect.usual", { x: `${at(-3)}%`, y: 4, width: `${at(3) - at(-3)}%`, height: 4 }),
        h("circle", { cx: `${at((value - baseline) / spread || 0)}%`, cy: 6, r: 4 }),
      ],
    ),
  );
}
