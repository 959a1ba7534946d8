// How long each phase takes across the archive: a dot for each case, over a box that holds the middle half.
import { clock, counted, h, svg } from "../../results/page/static/dom.js";
import { named } from "../../results/page/static/phases.js";
import { byName, figure } from "./case-table.js";

// The axis is logarithmic, since one phase may take seconds and another an hour.
const TICKS = [1, 3, 10, 30, 60, 180, 600, 1800, 7200, 28800];
const BASES = ["checked", "predicted"];
const MOST_GROUPS = 12;

export class DurationChart {
  #grouping = h("select#group", { "aria-label": "Group by" });
  #body = h("div#chart");
  #rowOf = new WeakMap();

  /** It keeps its `group` and `basis` in `view`. */
  constructor(phases, view) {
    Object.assign(this, { phases, view });
    const basis = h(
      "select#basis",
      { "aria-label": "Cases in the chart" },
      h("option", { value: "" }, "All cases"),
      BASES.map((value) => h("option", { value }, `Only ${value}`)),
    );
    basis.value = view.basis;
    const onchange = () => {
      Object.assign(view, { group: this.#grouping.value, basis: basis.value });
      this.#draw();
    };
    this.controls = h("div.bar", { onchange }, basis, this.#grouping);
    this.element = h("section#phase-durations", null, h("h2", null, "Phase durations"), this.controls, this.#body);
    // Thousands of dots share one listener.
    this.#body.onclick = ({ target }) => {
      if (this.#rowOf.has(target)) location.assign(`?case=${this.#rowOf.get(target).id}`);
    };
  }

  show({ rows, columns }) {
    this.rows = rows;
    if (!columns.includes(this.view.group)) this.view.group = "";
    if (JSON.stringify(columns) !== JSON.stringify(this.columns)) {
      const options = columns.map((value) => h("option", { value }, `By ${value}`));
      this.#grouping.replaceChildren(h("option", { value: "" }, "Not grouped"), ...options);
      Object.assign(this.#grouping, { value: this.view.group, hidden: !columns.length });
    }
    this.columns = columns;
    this.#draw();
  }

  #draw() {
    const { basis, group } = this.view;
    const rows = this.rows.filter((row) => row.figures && (!basis || row.figures === basis));
    const durations = rows.flatMap((row) => row.durations.filter(Boolean));
    this.controls.hidden = !this.rows.some((row) => row.figures);
    if (!durations.length) {
      this.#body.replaceChildren(h("p.empty", null, `These appear once cases are ${basis || "checked or predicted"}.`));
      return;
    }
    const axis = logarithmicAxis(durations);
    const groups = group && groupsOf(rows, group);
    const block = (phase) => {
      if (!groups) return this.#strip(named(phase), rows, phase, axis);
      const strips = groups.map(([name, members]) =>
        this.#strip(h("span.group-name", null, name), members, phase, axis),
      );
      return h("div.grouped", null, named(phase), strips);
    };
    const labels = axis.ticks.map((tick) =>
      svg("text", { x: axis.x(tick), y: 12, "text-anchor": "middle" }, clock(tick)),
    );
    const scale = h("div.strip#scale", null, svg("svg", { "aria-hidden": true }, ...labels));
    this.#body.replaceChildren(this.#legend(rows), ...this.phases.map(block), scale);
  }

  #legend(rows) {
    const entry = (basis) => {
      const sample = svg(
        "svg",
        { "aria-hidden": true },
        svg("circle", { class: `dot ${basis}-dot`, cx: 5, cy: 5, r: 3 }),
      );
      return h("span", null, sample, `${rows.filter((row) => row.figures === basis).length} ${basis}`);
    };
    const heldOut = this.rows.filter((row) => !row.figures && (row.isUnfamiliar || row.isIncomplete)).length;
    return h(
      "small#legend",
      null,
      BASES.map(entry),
      h("span", null, "Medians; a box is the middle half, amber an outlier."),
      heldOut > 0 && h("span", null, `Left out until checked: ${counted(heldOut, "case")}, unfamiliar or incomplete.`),
    );
  }

  #strip(title, rows, { id, name, colour }, { ticks, share, x }) {
    const cases = rows.filter((row) => row.durations[id]);
    const grid = ticks.map((tick) => svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: 0, y2: "100%" }));
    if (!cases.length) return h("div.strip", null, title, h("small", null, "in no case"), svg("svg", {}, ...grid));

    const quartilesOf = (some) => quartiles(some.map((row) => row.durations[id]));
    const medians = BASES.flatMap((basis) => {
      const some = cases.filter((row) => row.figures === basis);
      return some.length ? [figure(quartilesOf(some)[1], basis)] : [];
    });
    const [low, median, high] = quartilesOf(cases);
    const box = { x: x(low), width: `${share(high) - share(low)}%`, y: 2, height: 20, rx: 3 };
    const label = `${name}: half of ${counted(cases.length, "case")} take ${clock(low)} to ${clock(high)}`;
    const plot = svg("svg", { role: "img", "aria-label": label }, ...grid, svg("rect", { ...box, fill: colour }));
    for (const [index, row] of cases.entries()) {
      const isOutlier = row.outliers.some((outlier) => outlier.id === id);
      const place = { cx: x(row.durations[id]), cy: 6 + ((index * 0.618 + 0.5) % 1) * 12, r: isOutlier ? 4 : 2.6 };
      const hint = svg("title", {}, `${row.name}: ${clock(row.durations[id])}, ${row.figures}`);
      const dot = svg("circle", { class: `dot ${row.figures}-dot${isOutlier ? " outlier" : ""}`, ...place }, hint);
      this.#rowOf.set(dot, row);
      plot.append(dot);
    }
    plot.append(svg("line", { class: "median", x1: x(median), x2: x(median), y1: 1, y2: 23 }));
    return h("div.strip", null, title, h("small", null, medians), plot);
  }
}

function logarithmicAxis(durations) {
  const [shortest, longest] = [Math.min, Math.max].map((pick) => durations.reduce((one, other) => pick(one, other)));
  const [from, to] = [Math.min(shortest / 1.2, longest / 8), 1.2 * longest];
  const share = (seconds) => (100 * Math.log(seconds / from)) / Math.log(to / from);
  const ticks = TICKS.filter((tick) => 1.1 * from <= tick && tick <= longest);
  return { ticks, share, x: (seconds) => `${share(seconds)}%` };
}

function quartiles(values) {
  const sorted = Float64Array.from(values).sort();
  return [0.25, 0.5, 0.75].map((share) => {
    const place = share * (sorted.length - 1);
    const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
    return below + (place % 1) * (above - below);
  });
}

/** Each group's name and rows. Every row is in one: many dates become months or years, and other rare values share one. */
function groupsOf(rows, column) {
  const given = rows.filter((row) => row.own[column]);
  const gather = (length) => {
    const groups = new Map();
    for (const row of given) {
      const name = row.own[column].slice(0, length);
      if (groups.has(name)) groups.get(name).push(row);
      else groups.set(name, [row]);
    }
    return [...groups];
  };
  let groups = gather();
  if (given.every((row) => /^\d{4}-\d\d-\d\d/.test(row.own[column]))) {
    for (const period of ["yyyy-mm", "yyyy"]) if (groups.length > MOST_GROUPS) groups = gather(period.length);
  }
  groups.sort(([, one], [, other]) => other.length - one.length);
  const rare = groups.length > MOST_GROUPS ? groups.splice(MOST_GROUPS - 1) : [];
  return [
    ...groups.sort(([one], [other]) => byName(one, other)),
    [`${rare.length} others`, rare.flatMap(([, members]) => members)],
    ["Not given", rows.filter((row) => !row.own[column])],
  ]
    .filter(([, members]) => members.length)
    .map(([name, members]) => [`${name} (${members.length})`, members]);
}
