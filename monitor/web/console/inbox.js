// The alarms that need someone, each with a chart of its main cause.

import { download, get } from "./api.js";
import { PLANT, card } from "./card.js";
import { channelChart } from "./chart.js";
import { h } from "./dom.js";
import { Paced } from "./paced.js";
import { switcher } from "./words.js";

const PAGE = 10;
const MOST = 200;
const LEAD_READINGS = 120;
const STEADY = 3000;
const TABS = [
  ["open", "Open"],
  ["hidden", "Shelved"],
  ["all", "History"],
];
const EMPTY = {
  open: "No alarm needs attention.",
  hidden: "Nothing is shelved or suppressed.",
  all: "There has been no alarm.",
};

export function inbox(app) {
  const charts = new Paced(app.draw);
  let [show, limit, order, touched] = ["open", PAGE, [], 0];
  const change = (tab, rows) => {
    [show, limit, touched] = [tab, rows, 0];
    app.refresh();
  };
  const touch = () => void (touched = Date.now());

  /** While someone reaches for a button, no card is put above it. */
  function steadied(alarms) {
    const place = ({ alarm_id }) => order.indexOf(alarm_id) + 1 || order.length + 1;
    if (Date.now() - touched < STEADY) alarms.sort((a, b) => place(a) - place(b));
    order = alarms.map(({ alarm_id }) => alarm_id);
    return alarms;
  }

  const chartKey = (alarm) => `${alarm.alarm_id} ${alarm.cleared}`;
  return {
    async load() {
      const alarms = steadied(await get(["alarms"], { show, limit: limit + 1 }));
      const drawn = alarms.slice(0, limit).filter(({ machine }) => machine !== PLANT);
      charts.want(drawn.map((alarm) => [chartKey(alarm), () => around(alarm)]));
      return alarms;
    },
    draw: (alarms) => [
      h(
        "div.heading",
        h("h1", "Alarms"),
        switcher("Which alarms", TABS, show, (tab) => change(tab, PAGE)),
        h(
          "button.plain.end",
          { onclick: () => app.act(() => download("journal.csv"), "The journal is saved.") },
          "Export journal",
        ),
      ),
      h(
        "div.cards",
        { onpointermove: touch, onpointerdown: touch, onkeydown: touch },
        alarms
          .slice(0, limit)
          .map((alarm) => card(app, alarm, chart(alarm, charts.get(chartKey(alarm))))),
      ),
      !alarms.length && h("p.empty", EMPTY[show]),
      alarms.length > limit &&
        limit < MOST &&
        h("button.more", { onclick: () => change(show, limit + PAGE) }, "Show more"),
    ],
  };
}

/** The alarm's stretch, and as much again of what came before. */
async function around(alarm) {
  const machine = await get(["machines", alarm.machine]);
  const end = alarm.cleared ?? Math.max(machine.ts, alarm.raised);
  const lead = Math.max(end - alarm.raised, LEAD_READINGS * (machine.interval ?? 1));
  const to = Math.max(end, Math.min(end + lead / 2, machine.ts));
  const from = Math.max(0, Math.min(alarm.raised, machine.ts) - lead);
  const history = await get(["machines", alarm.machine, "history"], { from, to, points: 240 });
  const firsts = Object.values(history.channels).map((points) => points[0]?.[0] ?? Infinity);
  const first = Math.min(...firsts, alarm.raised);
  return { machine, history: { ...history, from: first < alarm.raised ? first : from } };
}

function chart(alarm, loaded) {
  if (alarm.machine === PLANT) return null;
  const channels = loaded?.machine.channels ?? [];
  const channel =
    channels.find(({ channel }) => channel === alarm.causes[0]?.channel) ?? channels[0];
  return channel ? channelChart(channel, loaded.history, { alarms: [alarm] }) : h("figure.chart");
}
