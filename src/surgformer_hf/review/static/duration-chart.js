// How long each phase takes across the archive: a dot for each case, over a box that holds the middle half.
import { clock, h, svg } from "../../results/page/static/dom.js";
import { named } from "../../results/page/static/phases.js";

// Further dots would only blacken the box. Outliers are always drawn.
const MOST_DOTS = 150;
// The axis is logarithmic, since one phase may take seconds and another an hour.
const TICKS = [1, 3, 10, 30, 60, 180, 600, 1800, 7200, 28800];

export function durationChart({ rows, phases, spreads }) {
  const whole = rows.filter((row) => row.isWhole);
  const longest = whole.reduce((most, row) => Math.max(most, ...row.durations), 0);
  if (!longest) return [h("p.empty", null, "These appear once cases are predicted or marked as checked.")];
  const shortest = whole.reduce((least, row) => Math.min(least, ...row.durations.filter(Boolean)), longest);
  const [from, to] = [Math.min(shortest / 1.2, longest / 8), 1.2 * longest];
  const ticks = TICKS.filter((tick) => 1.1 * from <= tick && tick <= longest);
  const share = (seconds) => (100 * Math.log(seconds / from)) / Math.log(to / from);
  const x = (seconds) => `${share(seconds)}%`;

  const strip = ({ id, name, colour }) => {
    const grid = ticks.map((tick) => svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: 0, y2: "100%" }));
    if (!spreads[id]) return svg("svg", { "aria-hidden": true }, ...grid);
    const [low, median, high] = spreads[id].quartiles;
    const cases = whole.filter((row) => row.durations[id]);
    const dots = cases.flatMap((row, index) => {
      const isOutlier = row.outliers.some((outlier) => outlier.id === id);
      if (!isOutlier && index % Math.ceil(cases.length / MOST_DOTS)) return [];
      const place = { cx: x(row.durations[id]), cy: isOutlier ? 12 : 6 + ((index * 0.618) % 1) * 12 };
      const dot = svg("circle", { class: isOutlier ? "outlier" : "dot", r: isOutlier ? 4.5 : 2.3, ...place });
      const title = svg("title", {}, `${row.name}: ${clock(row.durations[id])}`);
      return [svg("a", { href: `?case=${row.id}`, tabindex: -1 }, title, dot)];
    });
    return svg(
      "svg",
      { role: "group", "aria-label": `${name}: half of the cases take ${clock(low)} to ${clock(high)}` },
      ...grid,
      svg("rect", {
        x: x(low),
        width: `${share(high) - share(low)}%`,
        y: 2,
        height: 20,
        rx: 3,
        fill: colour,
        "fill-opacity": 0.45,
      }),
      ...dots,
      svg("line", { class: "median", x1: x(median), x2: x(median), y1: 1, y2: 23 }),
    );
  };
  const labels = ticks.map((tick) => svg("text", { x: x(tick), y: 12, "text-anchor": "middle" }, clock(tick)));
  return [
    h("small", null, "A dot is a case, a box the middle half, a ring an outlier."),
    ...phases.map((phase) => {
      const median = spreads[phase.id] ? `median ${clock(spreads[phase.id].quartiles[1])}` : "in no case";
      return h("div.strip", null, named(phase), h("small", null, median), strip(phase));
    }),
    h("div.strip", null, svg("svg", { "aria-hidden": true }, ...labels)),
  ];
}
