// One alarm, with what an operator can do about it.

import { get, send } from "./api.js";
import { h } from "./dom.js";
import { badge, machineLink, moment, percent, quantity, sentence, span } from "./words.js";

const KINDS = {
  learned: "Unusual behaviour",
  drift: "Drift from its baseline",
  limit: "Fixed limit",
  sensor: "Sensor or connection",
};
const STATES = {
  unacknowledged: "Unacknowledged",
  acknowledged: "Acknowledged",
  returned: "Cleared, unacknowledged",
  normal: "Cleared",
  shelved: "Shelved",
  suppressed: "Suppressed",
  out_of_service: "Out of service",
};
const SHELVES = { "1h": "1 hour", "8h": "8 hours", "1d": "1 day", "7d": "7 days" };
export const PLANT = "_plant";

// By alarm, what has been typed or chosen but not sent.
const drafts = new Map();

export function card(app, alarm, chart) {
  const cleared = alarm.cleared != null;
  const lasted = cleared ? ` · lasted ${span(alarm.cleared - alarm.raised)}` : "";
  const causes = alarm.causes.filter(({ share }) => share >= 0.05);
  const title = alarm.name || alarm.machine;
  return h(
    "article.panel.card",
    { key: alarm.alarm_id, class: `${alarm.severity} ${alarm.state} ${cleared ? "over" : ""}` },
    h(
      "div.story",
      h(
        "div.title",
        badge(alarm.severity),
        h(
          "h2",
          alarm.machine === PLANT
            ? "The plant"
            : h("a", { href: machineLink(alarm.machine) }, title),
        ),
        h("span.state", STATES[alarm.state]),
      ),
      h("p.message", sentence(alarm.message)),
      h(
        "p.quiet",
        `${KINDS[alarm.kind]} · ${moment(alarm.raised)}${lasted}`,
        alarm.chattering && " · chattering",
      ),
      causes.length > 1 && h("ul.causes", causes.map(cause)),
      alarm.shelf &&
        h("p.quiet", `Shelved until ${moment(alarm.shelf.until)}: ${alarm.shelf.reason}`),
    ),
    chart,
    actions(app, alarm),
  );
}

function cause({ channel, value, unit, baseline, share }) {
  const usual = baseline == null ? "" : `, usually ${quantity(baseline, unit)}`;
  return h("li", h("span.share", percent(share)), `${channel} ${quantity(value, unit)}${usual}`);
}

function actions(app, alarm) {
  const { alarm_id, machine, state, verdict } = alarm;
  const draft = { note: "", duration: "8h", ...drafts.get(alarm_id) };
  const edit = (field) => (event) => {
    drafts.set(alarm_id, { ...draft, [field]: event.target.value });
    app.draw();
  };
  const command = (name, fields) =>
    send(machine, "command", { command: name, alarm_id, note: draft.note, ...fields });
  const retract = (id) => send(machine, "feedback", { retract: id });
  const button = (caption, work, done, undo, props) => {
    const onclick = async (event) => {
      // The second half of a double click would land on whatever took this button's place.
      if (event.detail > 1) return;
      if (await app.act(work, `${machine}: ${done}.`, undo)) drafts.delete(alarm_id);
      app.draw();
    };
    return h("button", { key: caption, onclick, ...props }, caption);
  };
  const judge = (caption, label, done) => {
    const work = () => send(machine, "feedback", { alarm_id, label, note: draft.note });
    return button(caption, work, done, ({ id }) => retract(id), {
      "aria-pressed": `${verdict === label}`,
    });
  };
  // A false alarm that still stands will not end until someone accepts the level that raised it.
  const acceptable =
    verdict === "normal" && alarm.cleared == null && ["learned", "drift"].includes(alarm.kind);
  const accept = () =>
    send(machine, "feedback", { alarm_id, label: "normal", accept: true, note: draft.note });
  const withdraw = async () => {
    const labels = await get(["machines", machine, "labels"], { from: alarm.opened, limit: 1000 });
    await retract(labels.find((label) => label.alarm_id === alarm_id && !label.retracted)?.id);
  };
  const shelve = () =>
    command("shelve", { reason: draft.note.trim() || "No reason given", duration: draft.duration });

  return h(
    "div.actions",
    machine !== PLANT && [
      judge("Real fault", "alarm", "marked as real"),
      judge("False alarm", "normal", "marked as false"),
    ],
    acceptable &&
      button("Accept as new normal", accept, "its baseline has moved", ({ id }) => retract(id)),
    verdict && button("Withdraw verdict", withdraw, "verdict withdrawn", null, { class: "plain" }),
    h("input", {
      "aria-label": "Note",
      placeholder: "Note or reason",
      maxlength: 4000,
      value: draft.note,
      oninput: edit("note"),
    }),
    alarm.shelf
      ? button("Unshelve", () => command("unshelve"), "unshelved")
      : ["unacknowledged", "acknowledged", "returned"].includes(state) &&
          h(
            "span.joined",
            button("Shelve", shelve, `shelved for ${SHELVES[draft.duration]}`, () =>
              command("unshelve"),
            ),
            h(
              "select",
              { "aria-label": "For how long", value: draft.duration, onchange: edit("duration") },
              Object.entries(SHELVES).map(([value, caption]) => h("option", { value }, caption)),
            ),
          ),
    ["unacknowledged", "returned"].includes(state) &&
      button("Acknowledge", () => command("ack"), "acknowledged", null, { class: "primary" }),
  );
}
