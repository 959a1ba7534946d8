// The list of all cases, least certain first.
import { Commands } from "../../results/page/static/commands.js";
import { clock, counted, h } from "../../results/page/static/dom.js";
import { withSymbols } from "../../results/page/static/phases.js";
import { CaseTable } from "./case-table.js";
import { durationChart } from "./duration-chart.js";
import { ask, downloadTable } from "./requests.js";

const FILTERS = {
  All: () => true,
  New: (row) => row.state === "new",
  Predicted: (row) => row.state === "predicted",
  "In progress": (row) => row.state === "in progress",
  Checked: (row) => row.state === "checked",
  Unusual: (row) => row.remarks.length > 0,
};

export async function showArchive() {
  let archive = await fetchArchive();
  const { phases } = archive;
  let filter = "All";
  const table = new CaseTable(phases);
  const search = h("input#search", { type: "search", placeholder: "Search cases", "aria-label": "Search cases" });
  const [facts, filters, chart] = [
    h("p.facts"),
    h("div.filters", { role: "group", "aria-label": "Show" }),
    h("div#chart"),
  ];

  function fillTable() {
    const words = search.value.normalize().toLowerCase().split(/\s+/);
    const found = archive.rows.filter(({ name }) =>
      words.every((word) => name.normalize().toLowerCase().includes(word)),
    );
    table.set(found.filter(FILTERS[filter]));
    for (const [index, [name, fits]] of Object.entries(FILTERS).entries()) {
      filters.children[index].ariaPressed = name === filter;
      filters.children[index].lastChild.textContent = found.filter(fits).length.toLocaleString("en");
    }
  }

  function fill() {
    const { rows, folder } = archive;
    const [pending, seconds] = [rows.filter((row) => row.isPending), rows.reduce((sum, row) => sum + row.seconds, 0)];
    const length = seconds < 36000 ? clock(seconds) : counted(Math.round(seconds / 3600), "hour");
    const size = pending.length ? `still reading ${pending.length}…` : `${length} of video`;
    facts.textContent = `${counted(rows.length, "case")} · ${size} · labels are saved in “${folder}”`;
    chart.replaceChildren(...durationChart(archive));
    fillTable();
  }

  const choose = (name) => () => {
    filter = name;
    fillTable();
  };
  filters.append(...Object.keys(FILTERS).map((name) => h("button", { onclick: choose(name) }, name, h("span.count"))));
  search.addEventListener("input", fillTable);
  search.addEventListener(
    "keydown",
    ({ key }) => ["Enter", "ArrowDown"].includes(key) && setTimeout(() => table.move(0)),
  );

  const commands = new Commands();
  commands.add("Cases", {
    find: ["S /", "Search", () => search.focus()],
    down: ["ArrowDown", "Next case; Enter opens it", () => table.move(1)],
    up: ["ArrowUp", "Previous case", () => table.move(-1)],
    export: ["E", "Export the table as it is shown", () => exportTable(table.rows, phases)],
    keys: ["?", "List the keys", () => commands.showKeys()],
  });
  const buttons = [
    commands.button("keys", { icon: "keys", look: ".plain" }),
    commands.button("export", { icon: "download", text: "Export" }),
  ];
  document.body.classList.add("archive");
  document.body.append(
    h("header#top", null, h("h1", null, "Surgformer review"), facts, buttons),
    h(
      "main",
      null,
      h("section.card#cases", { "aria-label": "Cases" }, h("div.bar", null, search, filters), table.element),
      h(
        "aside.card#summary",
        null,
        h("h2", null, "Phase durations"),
        chart,
        h("small", null, "Research software, not a medical device."),
      ),
    ),
  );
  fill();
  while (archive.rows.some((row) => row.isPending)) {
    archive = await fetchArchive();
    fill();
  }
}

async function fetchArchive() {
  const archive = await ask("archive");
  const phases = withSymbols(archive.phases);
  for (const [rank, row] of archive.rows.entries()) {
    const outlier = ({ id, name }) => {
      const [seconds, limits] = [row.durations[id], archive.spreads[id]?.limits];
      if (!row.isWhole || !seconds || !limits || (limits[0] <= seconds && seconds <= limits[1])) return [];
      return [{ id, text: `${seconds > limits[1] ? "Long" : "Short"} ${name} (${clock(seconds)})` }];
    };
    row.rank = rank;
    row.outliers = phases.flatMap(outlier);
    const steps = row.rareSteps.map(([from, to]) => `Rare order: ${phases[from].name} → ${phases[to].name}`);
    row.remarks = [...row.outliers.map(({ text }) => text), ...steps];
  }
  return { ...archive, phases };
}

function exportTable(rows, phases) {
  const header = ["case", "seconds", "state", "checked_seconds", "doubt", ...phases.map(({ name }) => name), "remarks"];
  const line = (row) => {
    const remarks = [row.problem, ...row.remarks].filter(Boolean).join("; ");
    const durations = row.durations.map((seconds) => (row.state === "new" ? null : seconds));
    return [row.name, row.seconds, row.state, row.checkedSeconds, row.doubt, ...durations, remarks];
  };
  downloadTable("cases.csv", [header, ...rows.map(line)]);
}
