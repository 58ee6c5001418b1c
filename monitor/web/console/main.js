// The frame around the views: navigation, refreshing, sign-in, and word of a lost daemon.
//
// A view is made by a function of `app` and its part of the address. It has `load`, which fetches
// data, and `draw`, which turns that data and the plant's status into elements.

import { Refusal, get, hasToken, operator, setOperator, setToken } from "./api.js";
import { h, patch } from "./dom.js";
import { inbox } from "./inbox.js";
import { learning } from "./learning.js";
import { machine } from "./machine.js";
import { plant } from "./plant.js";
import { count, fineClock, icon, sentence } from "./words.js";

const VIEWS = { "": plant, alarms: inbox, machines: machine, learning };
const REFRESH = 2000;
const TOAST = 15000;

let page, view, data, status, failure, heard, toast, timer;
let round = 0;

const app = {
  draw,
  refresh,
  /** Do something, and say what came of it. `undo` is given the result of `work`. */
  async act(work, done, undo) {
    let shown;
    try {
      const result = await work();
      shown = { text: done, undo: undo && (() => app.act(() => undo(result), "Undone.")) };
    } catch (error) {
      const unanswered = "The daemon did not answer. Check whether this was done before you retry.";
      shown = { text: error instanceof Refusal ? `Not done: ${error.message}.` : unanswered };
      shown.failed = true;
    }
    toast = shown;
    if (!shown.failed) setTimeout(() => toast === shown && dismiss(), TOAST);
    await refresh();
    return !shown.failed;
  },
};

function navigate() {
  const [, name = "", id = ""] = location.hash.split("/");
  page = Object.hasOwn(VIEWS, name) ? name : "";
  view = VIEWS[page](app, new URLSearchParams(`id=${id}`).get("id"));
  data = null;
  draw();
  scrollTo(0, 0);
  refresh();
}

async function refresh() {
  const mine = ++round;
  clearTimeout(timer);
  try {
    const latest = await get(["status"]);
    const loaded = document.hidden ? data : await view.load(latest).catch(keepRefusal);
    if (mine !== round) return;
    [status, data, failure, heard] = [latest, loaded, null, Date.now()];
  } catch (error) {
    if (mine !== round) return;
    failure = error;
  }
  timer = setTimeout(refresh, REFRESH);
  draw();
}

/** A refusal of one view, such as for an unknown machine, is no loss of the daemon. */
function keepRefusal(error) {
  if (error.status === 400 || error.status === 404) return error;
  throw error;
}

function draw() {
  const locked = failure?.status === 401;
  const waiting = status?.alarms.unacknowledged;
  const prefix = failure && !locked ? "NO CONNECTION · " : waiting ? `(${waiting}) ` : "";
  document.title = `${prefix}Sensor monitor`;
  const content = locked
    ? signIn()
    : data instanceof Refusal
      ? h("p.empty", `${sentence(data.message)}.`)
      : data && view.draw(data, status);
  patch(document.body, [
    h("div.top", header(locked), !locked && banners()),
    h("main", { key: location.hash, class: failure && !locked && "stale" }, content),
    h("div.toasts", { role: "status" }, toast && drawToast()),
  ]);
}

function header(locked) {
  const waiting = status?.alarms.unacknowledged;
  const tab = (name, ...caption) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": page.replace("machines", "") === name && "page" },
      caption,
    );
  const signOut = () => {
    setToken("");
    location.reload();
  };
  return h(
    "header",
    h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), h("span", "Sensor monitor")),
    !locked && [
      h(
        "nav",
        tab("", "Plant"),
        tab(
          "alarms",
          "Alarms",
          waiting > 0 &&
            h(
              "span.count",
              { title: "Unacknowledged", class: status.states.alarm > 0 && "alarm" },
              count(waiting),
            ),
        ),
        tab("learning", "Learning"),
      ),
      h("span.live", heard && !failure && `Live · ${fineClock(heard / 1000)}`),
      h("input.operator", {
        "aria-label": "Your name, for the journal",
        placeholder: "Your name",
        maxlength: 100,
        value: operator(),
        oninput: (event) => setOperator(event.target.value),
      }),
      hasToken() && h("button", { onclick: signOut }, "Sign out"),
    ],
  );
}

function banners() {
  const banner = (state, title, text) =>
    h(`div.banner.${state}`, { role: "alert", key: title }, icon(state), h("strong", title), text);
  if (failure) {
    const since = heard ? ` since ${fineClock(heard / 1000)}` : "";
    const text = `No answer${since}. What you see is out of date, and alarms may be missing.`;
    return banner("alarm", "Connection to the daemon lost", text);
  }
  if (!status) return null;
  return [
    !status.ready && banner("warning", "The daemon is not ready", sentence(status.problem)),
    status.shadow && banner("stopped", "Shadow mode", "Alarms are recorded, but not published."),
  ];
}

function signIn() {
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(event.target.elements.token.value.trim());
    refresh();
  };
  if (failure.code === "no_token_set") return h("p.empty", `${sentence(failure.message)}.`);
  const field = { id: "token", type: "password", required: true, focus: true, pattern: "[ -~]+" };
  return h(
    "form.panel.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    h("label", { for: "token" }, "Access token"),
    h("input", { ...field, autocomplete: "current-password" }),
    hasToken() && h("p.problem", { role: "alert" }, "That token is wrong."),
    h("button.primary", "Sign in"),
    h("p.quiet", "Whoever set up the monitor has it. It is kept until you close this tab."),
  );
}

function drawToast() {
  return h(
    "div.toast",
    toast.failed && icon("warning"),
    h("span", toast.text),
    toast.undo && h("button.undo", { onclick: undo, "aria-keyshortcuts": "u" }, "Undo"),
    h("button.close", { onclick: dismiss, "aria-label": "Dismiss" }, "×"),
  );
}

function undo() {
  const undoing = toast?.undo;
  dismiss();
  undoing?.();
}

function dismiss() {
  toast = null;
  draw();
}

function shortcut(event) {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey)
    return;
  if (event.key === "u") undo();
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector("input[type=search]")?.focus();
  }
}

addEventListener("hashchange", navigate);
addEventListener("keydown", shortcut);
document.addEventListener("visibilitychange", refresh);
navigate();
