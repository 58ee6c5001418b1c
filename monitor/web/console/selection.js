// A stretch of time that an operator drags out on a chart, or types, and then labels.

import { send } from "./api.js";
import { h } from "./dom.js";

const LEAST_SHARE = 0.006; // of the chart's width; less is a click

export class Selection {
  stretch = null;
  cursor = null;
  #dragging = false;

  constructor(app, machine, zoom) {
    Object.assign(this, { app, machine, zoom });
  }

  clear() {
    this.#set(null, false);
  }

  /** For the keyboard: start from the last quarter of the chart. */
  offer({ from, to }) {
    this.#set([to - (to - from) / 4, to], false);
  }

  #set(stretch, dragging) {
    [this.stretch, this.#dragging] = [stretch, dragging];
    this.app.draw();
  }

  handlers({ from, to }) {
    const time = (event) => {
      const { left, width } = event.currentTarget.querySelector(".ground").getBoundingClientRect();
      return from + (to - from) * Math.min(Math.max((event.clientX - left) / width, 0), 1);
    };
    const point = (cursor) => {
      this.cursor = cursor;
      this.#set(
        this.#dragging && cursor ? [this.stretch[0], cursor] : this.stretch,
        this.#dragging,
      );
    };
    return {
      onpointerdown: (event) => {
        if (event.button) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        this.#set([time(event), time(event)], true);
      },
      onpointermove: (event) => point(time(event)),
      onpointerleave: () => point(null),
      onpointercancel: () => this.clear(),
      onpointerup: () => {
        if (!this.#dragging) return;
        const [start, end] = this.stretch.sort((a, b) => a - b);
        this.#set(end - start > LEAST_SHARE * (to - from) ? [start, end] : null, false);
      },
    };
  }

  form() {
    if (!this.stretch || this.#dragging) return null;
    const { app, machine, stretch } = this;
    const report = async (form, label, done) => {
      const fields = { label, from: stretch[0], to: stretch[1], note: form.elements.note.value };
      const undo = ({ id }) => send(machine, "feedback", { retract: id });
      if (await app.act(() => send(machine, "feedback", fields), done, undo)) this.clear();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      report(event.target, "alarm", `${machine}: the missed fault is reported.`);
    };
    const field = (caption, side) => {
      const onchange = ({ target }) =>
        target.value && this.#set(stretch.with(side, new Date(target.value) / 1000), false);
      const props = {
        type: "datetime-local",
        step: 1,
        required: true,
        value: localTime(stretch[side]),
      };
      return h("label", caption, h("input", { ...props, onchange }));
    };
    const button = (caption, onclick) => h("button", { type: "button", onclick }, caption);
    return h(
      "form.selection",
      {
        tabindex: -1,
        focus: true,
        onsubmit,
        onkeydown: ({ key }) => void (key === "Escape" && this.clear()),
      },
      field("From", 0),
      field("To", 1),
      h(
        "label.note",
        "Note",
        h("input", { name: "note", maxlength: 4000, placeholder: "What happened" }),
      ),
      h("button.primary", "Report missed fault"),
      button("This was normal", ({ target }) =>
        report(target.form, "normal", `${machine}: marked as normal.`),
      ),
      button("Zoom in", () => this.zoom(Math.min(...stretch), Math.max(...stretch))),
      button("Cancel", () => this.clear()),
    );
  }
}

function localTime(seconds) {
  const date = new Date(1000 * seconds);
  return new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 19);
}
