// A two-channel model: its labelled points, and the region in which it alarms.

import { axes, line, scale, stretched, ticks } from "./chart.js";
import { h } from "./dom.js";
import { counted, number } from "./words.js";

const SPREADS = [-1000, -100, -10, -3, 0, 3, 10, 100, 1000];

export function boundary({ axes: [across, up], log, points, x: xs, y: ys, scores }) {
  const [x, y] = [scale(xs[0], xs.at(-1)), scale(ys.at(-1), ys[0])];
  const corner = (i, j) => ({ at: [x(xs[i]), y(ys[j])], score: scores[j][i] });
  let [region, edge] = ["", ""];
  for (let j = 1; j < ys.length; j++) {
    for (let i = 1; i < xs.length; i++) {
      for (const third of [corner(i, j - 1), corner(i - 1, j)]) {
        const { inside, crossings } = clipped([corner(i - 1, j - 1), third, corner(i, j)]);
        region += line(inside);
        edge += line(crossings);
      }
    }
  }
  const captions = (values, at) =>
    (log ? SPREADS : ticks(values[0], values.at(-1), 6))
      .map((value) => [
        at(log ? Math.sign(value) * Math.log1p(Math.abs(value)) : value),
        number(value, true),
      ])
      .filter(([place]) => 0 <= place && place <= 100);
  const point = ({ label, at }, i) =>
    h(
      "svg.point",
      { x: `${x(at[0])}%`, y: `${y(at[1])}%` },
      mark(label),
      i === points.length - 1 && h("circle.newest", { r: 9 }),
    );
  const key = (label, caption) =>
    h(
      "span",
      h("svg.point", { viewBox: "-6 -6 12 12", "aria-hidden": "true" }, mark(label)),
      caption,
    );
  return [
    h(
      "figure.chart.square",
      h("figcaption", h("strong", `↑ ${up}`), h("strong.end", `${across} →`)),
      h(
        "svg.plot",
        { role: "img", "aria-label": `${counted(points.length, "label")} by ${across} and ${up}` },
        h("rect.ground", { width: "100%", height: "100%" }),
        axes(captions(xs, x), captions(ys, y)),
        stretched(h("path.region", { d: region }), h("path.curve.boundary", { d: edge })),
        points.map(point),
      ),
    ),
    h(
      "p.legend",
      key(1, "Fault"),
      key(-1, "Normal"),
      h("span", h("i.region"), "The model alarms here"),
      h("span", "The latest label is ringed"),
    ),
  ];
}

const mark = (label) =>
  label > 0 ? h("path.fault", { d: "M0-4.5L4.5 3.5H-4.5z" }) : h("circle.fine", { r: 3.2 });

/** The part of a triangle in which the score is above zero, and where its sides cross zero. */
function clipped(corners) {
  const [inside, crossings] = [[], []];
  corners.forEach((a, i) => {
    const b = corners[(i + 1) % 3];
    if (a.score > 0) inside.push(a.at);
    if (a.score > 0 !== b.score > 0) {
      const share = a.score / (a.score - b.score);
      crossings.push(a.at.map((value, k) => (value + share * (b.at[k] - value)).toFixed(2)));
      inside.push(crossings.at(-1));
    }
  });
  return { inside, crossings };
}
