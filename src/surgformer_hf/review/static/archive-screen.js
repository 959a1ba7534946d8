// The list of all cases, least certain first, which follows the folders as they change.
import { Commands } from "../../results/page/static/commands.js";
import { clock, counted, h } from "../../results/page/static/dom.js";
import { withSymbols } from "../../results/page/static/phases.js";
import { LoopPanel } from "./archive-loop.js";
import { CaseTable } from "./case-table.js";
import { DurationChart } from "./duration-chart.js";
import { downloadTable, request } from "./requests.js";
import { draftKeys } from "./saver.js";

const FILTERS = {
  All: () => true,
  New: (row) => row.state === "new",
  Predicted: (row) => row.state === "predicted",
  "In progress": (row) => row.state === "in progress",
  Checked: (row) => row.state === "checked",
  Unusual: (row) => row.remarks.length > 0,
};
const FIRST_VIEW = { search: "", filter: "All", order: "Doubt", sign: -1, phase: "", group: "", basis: "", scroll: 0 };
const LEAST_PAUSE_MILLISECONDS = 2000;
// A large archive is looked at less often, so that the server spends no more than this share of its time on it.
const BUSY_SHARE = 0.1;

export async function showArchive() {
  const archive = await fetchArchive();
  const screen = new ArchiveScreen(archive);
  screen.show(archive);
  screen.table.scrollTo(screen.view.scroll);
  screen.follow();
}

class ArchiveScreen {
  /** The search, filter, order and scroll position, which last for as long as the tab does. */
  view = { ...FIRST_VIEW };
  #facts = h("p.facts");
  #notes = h("div#notes");
  #offline = h("div.banner.error", { role: "alert", hidden: true });
  #filters = h("div.filters", { role: "group", "aria-label": "Show" });
  #suggestions = h("section#suggestions", { "aria-label": "Label next" });
  #wake = () => {};

  constructor({ phases, folder, project }) {
    const { view } = this;
    this.#keepView();
    this.table = new CaseTable(phases, view);
    this.chart = new DurationChart(phases, view);
    this.loop = project && new LoopPanel(() => this.#wake());

    const search = h("input#search", { type: "search", placeholder: "Search cases", "aria-label": "Search cases" });
    search.value = view.search;
    search.oninput = () => this.#narrow({ search: search.value });
    search.onkeydown = ({ key }) => {
      if (["Enter", "ArrowDown"].includes(key)) setTimeout(() => this.table.move(0));
    };
    for (const filter of Object.keys(FILTERS)) {
      this.#filters.append(h("button", { onclick: () => this.#narrow({ filter }) }, filter, h("span.count")));
    }
    const commands = new Commands();
    commands.add("Cases", {
      find: ["S /", "Search", () => search.focus()],
      down: ["ArrowDown", "Next case; Enter opens it", () => this.table.move(1)],
      up: ["ArrowUp", "Previous case", () => this.table.move(-1)],
      suggested: ["N", "Open the case to label next", () => this.#suggestions.querySelector("a")?.click()],
      export: ["E", "Export the table as it is shown", () => exportTable(this.table.rows, this.archive)],
      keys: ["?", "List the keys", () => commands.showKeys()],
    });
    const buttons = [
      commands.button("keys", { icon: "keys", look: ".plain" }),
      commands.button("export", { icon: "download", text: "Export" }),
    ];
    const bar = h("div.bar", null, search, this.#filters, this.table.phaseChoice);
    const disclaimer = h("small#disclaimer", null, "Research software, not a medical device.");
    document.body.classList.add("archive");
    document.body.append(
      h("header#top", null, h("h1", null, project ? folder : "Surgformer review"), this.#facts, buttons),
      this.#offline,
      this.#notes,
      h(
        "main",
        null,
        this.loop?.element,
        h("section.card#cases", { "aria-label": "Cases" }, bar, this.table.element),
        h("aside.card#summary", null, this.#suggestions, this.chart.element, disclaimer),
      ),
    );
  }

  show(archive) {
    this.archive = archive;
    const { rows, folder, notes, project, suggestions } = archive;
    const [pending, seconds] = [rows.filter((row) => row.isPending), rows.reduce((sum, row) => sum + row.seconds, 0)];
    const length = seconds < 36000 ? clock(seconds) : counted(Math.round(seconds / 3600), "hour");
    const size = pending.length ? `still reading ${pending.length}…` : `${length} of video`;
    const facts = [counted(rows.length, "case"), rows.length && size, !project && `labels are saved in “${folder}”`];
    this.#facts.textContent = facts.filter(Boolean).join(" · ");
    this.#notes.replaceChildren(...notes.map((note) => h("div.banner.note", null, h("span", null, note))));
    const suggestion = ({ id, name, why }) =>
      h("li", null, h("a", { href: `?case=${id}` }, name), h("small", null, why));
    this.#suggestions.hidden = !suggestions.length;
    this.#suggestions.replaceChildren(h("h2", null, "Label next"), h("ol", null, suggestions.map(suggestion)));
    this.chart.show(archive);
    this.loop?.show(archive);
    this.#narrow({});
  }

  /** Asks again and again, but not while the tab is hidden. */
  async follow() {
    document.addEventListener("visibilitychange", () => this.#wake());
    for (let took = 0; ; ) {
      const isReading = this.#offline.hidden && this.archive.rows.some((row) => row.isPending);
      await new Promise((resolve) => {
        this.#wake = resolve;
        setTimeout(resolve, isReading ? took : Math.max(LEAST_PAUSE_MILLISECONDS, took / BUSY_SHARE));
      });
      if (document.hidden) continue;
      const began = performance.now();
      const archive = await fetchArchive().catch((error) => error);
      took = performance.now() - began;
      this.#offline.hidden = !(archive instanceof Error);
      if (archive instanceof Error) this.#offline.textContent = archive.message;
      else if (archive.version !== this.archive.version) this.show(archive);
    }
  }

  #narrow(change) {
    const { search, filter } = Object.assign(this.view, change);
    const folded = (text) => text.normalize().toLowerCase();
    const words = folded(search).split(/\s+/);
    const found = this.archive.rows.filter(({ name, own }) => {
      const text = folded([name, ...Object.values(own)].join("\n"));
      return words.every((word) => text.includes(word));
    });
    const nothing = this.archive.rows.length
      ? "No case fits."
      : "There are no recordings yet. Copy them into the folder of videos, and they appear here.";
    this.table.show(found.filter(FILTERS[filter]), nothing);
    for (const [index, [name, fits]] of Object.entries(FILTERS).entries()) {
      this.#filters.children[index].setAttribute("aria-pressed", name === filter);
      this.#filters.children[index].lastChild.textContent = found.filter(fits).length.toLocaleString("en");
    }
  }

  #keepView() {
    // The path holds the token, so an app that is started on another archive begins afresh.
    const key = `surgformer-view ${location.pathname}`;
    try {
      Object.assign(this.view, JSON.parse(sessionStorage.getItem(key)));
      addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(this.view)));
    } catch {
      // A browser that forbids site data throws at the very name.
    }
  }
}

async function fetchArchive() {
  const text = await (await request("archive")).text();
  const [archive, drafts] = [JSON.parse(text), draftKeys()];
  const phases = withSymbols(archive.phases);
  for (const [rank, row] of archive.rows.entries()) {
    const outlier = ({ id, name }) => {
      const [seconds, limits] = [row.durations[id], archive.limits[id]];
      if (!row.figures || !seconds || !limits || (limits[0] <= seconds && seconds <= limits[1])) return [];
      return [{ id, text: `${seconds > limits[1] ? "Long" : "Short"} ${name} (${clock(seconds)})` }];
    };
    Object.assign(row, { rank, hasDraft: drafts.has(row.key), outliers: phases.flatMap(outlier) });
    const heldOut = row.figures ? "" : ", so in no figure until checked";
    row.remarks = [
      row.note,
      row.isUnfamiliar && `Unfamiliar video${heldOut}`,
      row.isIncomplete && `Incomplete recording${heldOut}`,
      row.missingPhases.length && `Little or no ${row.missingPhases.join(", ")}`,
      ...row.outliers.map(({ text }) => text),
      ...row.rareSteps.map(([from, to]) => `Rare order: ${phases[from].name} → ${phases[to].name}`),
    ].filter(Boolean);
  }
  return { ...archive, phases, version: text + [...drafts] };
}

function exportTable(rows, { phases, columns }) {
  const names = phases.map(({ name }) => name);
  const header = ["case", "seconds", "state", "checked_seconds", "doubt", ...names, "remarks", ...columns];
  const line = (row) => [
    ...[row.name, row.seconds, row.state, row.checkedSeconds, row.doubt],
    ...row.durations.map((seconds) => (row.figures ? seconds : null)),
    [row.problem, ...row.remarks].filter(Boolean).join("; "),
    ...columns.map((column) => row.own[column]),
  ];
  // Not "cases.csv", which in a project's folder is the team's own table.
  downloadTable("archive.csv", [header, ...rows.map(line)]);
}
