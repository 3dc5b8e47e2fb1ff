// Charts as inline SVG. Widths are percentages, so they fit any screen while their text keeps its size.

import { h, spelled, svg } from "./dom.js";
import { table } from "./widgets.js";

const sum = (values) => values.reduce((total, value) => total + value, 0);

const track = (share, tone) =>
  svg(
    "svg.track",
    { "aria-hidden": "true" },
    svg("rect.rail", { width: "100%", height: 6, rx: 3 }),
    svg(`rect.${tone}`, { width: `${share * 100}%`, height: 6, rx: 3 }),
  );

/** A cap of null is no cap. */
export function meter(label, used, cap, format) {
  const share = cap > 0 ? Math.min(1, used / cap) : 0;
  const of = cap === null ? ", no cap" : ` of ${format(cap)}`;
  const aria = { "aria-label": label, "aria-valuenow": Math.round(share * 100), "aria-valuetext": format(used) + of };
  const tone = share >= 1 ? "bad" : share >= 0.8 ? "warn" : "accent";
  return h(
    "div.meter",
    { role: "meter", ...aria },
    h("span", label),
    h("span", h("b", format(used)), h("span.muted", of)),
    track(share, tone),
  );
}

/** `items` are a label, a number and a tone. */
export function bars(items, format) {
  const most = Math.max(...items.map(([, value]) => value));
  return h(
    "ul.bars",
    items.map(([label, value, tone]) =>
      h("li.meter", h("span", label), h("b", format(value)), track(value / most, tone)),
    ),
  );
}

/** The least round number at or above the value, whose half is round too. */
function ceiling(value, whole) {
  if (value <= 0) return whole ? 2 : 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].map((factor) => factor * power).find((top) => top >= value && !(whole && top < 2));
}

/** Stacked columns. `series` are a name and a tone, and each point has a `label` and one value for each series. */
export function columns({ title, axis, series, points, format, whole = false, height = 160 }) {
  const totals = points.map((point) => sum(point.values));
  const top = ceiling(Math.max(...totals), whole);
  const slot = 100 / points.length;
  const width = Math.min(slot * 0.64, 9);
  const every = Math.ceil(points.length / (points[0].label.length > 2 ? 4 : 10));
  const grid = [0, 0.5, 1].map((share) => {
    const y = height * (1 - share);
    return [
      svg("line", { x1: 0, x2: "100%", y1: y, y2: y }),
      svg("text", { x: -8, y: y + 4, "text-anchor": "end" }, format(top * share)),
    ];
  });
  const column = (point, place) => {
    let y = height;
    const stack = series.map(([, tone], which) => {
      const tall = (point.values[which] / top) * height;
      y -= tall;
      return (
        tall > 0 &&
        svg(`rect.${tone}`, {
          x: `${(place + 0.5) * slot - width / 2}%`,
          width: `${width}%`,
          y,
          height: Math.max(1, tall - 1),
          rx: 2,
        })
      );
    });
    const told = `${axis} ${point.label}: ${series.map(([name], which) => `${name} ${format(point.values[which])}`).join(", ")}`;
    const labelled = (points.length - 1 - place) % every === 0;
    const label =
      labelled && svg("text", { x: `${(place + 0.5) * slot}%`, y: height + 18, "text-anchor": "middle" }, point.label);
    return svg("g", svg("title", spelled(told)), stack, label);
  };
  const highest = points[totals.indexOf(Math.max(...totals))];
  const summary = `${title}. In all ${format(sum(totals))}; the most is ${format(Math.max(...totals))}, at ${highest.label}.`;
  const rows = points.map((point) => [point.label, ...point.values.map(format)]);
  return h(
    "figure.chart",
    h(
      "div.plot",
      svg("svg", { role: "img", "aria-label": summary, width: "100%", height: height + 22 }, grid, points.map(column)),
    ),
    series.length > 1 &&
      h(
        "ul.legend",
        series.map(([name, tone]) => h("li", h(`span.swatch.${tone}`), name)),
      ),
    h("details", h("summary", "As a table"), table([axis, ...series.map(([name]) => name)], rows)),
  );
}
