// @ts-check
// The study: the report that its page has too, beside the spot checks that correct it.
import { counted, h, icon } from "../../results/page/static/dom.js";
import { keptInTab } from "./kept-in-tab.js";
import { ask } from "./requests.js";

const READING_MILLISECONDS = 3000;

export async function showStudy() {
  await new StudyScreen().load();
}

class StudyScreen {
  /** Empty until the person chooses, so that the project's own choice holds. */
  #choice = keptInTab("study", {});
  #selects = { by: h("select#by"), over: h("select#over") };
  #save = h("button#save", { onclick: () => this.#trying(() => this.#saveFiles()) }, "Save the page and tables");
  #message = h("div.banner", { role: "status", hidden: true });
  #report = h("section.card#report");
  #side = h("aside.card#spot-checks", { "aria-label": "Spot checks" });
  #latest = null;

  constructor() {
    for (const [name, select] of Object.entries(this.#selects)) {
      select.onchange = () => {
        this.#choice[name] = select.value;
        this.#trying(() => this.load());
      };
    }
    const { by, over } = this.#selects;
    const back = h("a.button.plain", { href: "./" }, icon("back"), "Cases");
    const choices = [h("label", null, "Groups", by), h("label", null, "Over", over)];
    document.body.classList.add("archive");
    document.body.append(
      h("header#top", null, back, h("h1", null, "Study"), h("span.facts"), choices, this.#save),
      this.#message,
      h("main#study-screen", null, this.#report, this.#side),
    );
  }

  async load() {
    this.#report.setAttribute("aria-busy", "true");
    const answer = ask(`study?${new URLSearchParams(this.#choice)}`);
    this.#latest = answer;
    const study = await answer;
    if (answer !== this.#latest) return;
    this.#report.setAttribute("aria-busy", "false");
    for (const [name, select] of Object.entries(this.#selects)) {
      const values = [...new Set(["", ...study.columns, study[name]])];
      select.replaceChildren(...values.map((value) => h("option", { value }, value || "none")));
      select.value = study[name];
    }
    this.#save.hidden = !study.isProject;
    this.#save.disabled = !study.groups?.length;
    this.#side.hidden = Boolean(study.error);
    if (study.error) {
      this.#report.replaceChildren(h("p.empty", { role: "alert" }, study.error));
      return;
    }
    this.#report.innerHTML = study.report; // The server's template has escaped the team's text.
    this.#side.replaceChildren(...[this.#spotChecks(study), this.#leftOut(study)].flat().filter(Boolean));
    if (study.isPending) setTimeout(() => this.#trying(() => this.load()), READING_MILLISECONDS);
  }

  #spotChecks({ groups, draw, by, isProject, columns }) {
    const heading = h("h2", null, "Spot checks");
    if (!groups.length) return [heading, h("p", null, "No case counts yet. Check one, or let the model predict them.")];
    const purpose = "Label a few cases that are drawn at random. They show how the model errs, and correct the rest.";
    const account = ({ name, progress, drawn, due }) => {
      const bar = h("progress", { max: drawn, value: drawn - due.length, "aria-label": "Labelled" });
      return h("div", null, by && h("h3", null, name), drawn > 0 && bar, h("p", null, progress));
    };
    // The group that has fewest goes first, so that all come to be corrected at about the same time.
    const done = ({ drawn, due }) => drawn - due.length;
    const next = groups.filter(({ due }) => due.length).sort((one, other) => done(one) - done(other))[0]?.due[0];
    const drawNow = async () => {
      await ask("study/spot-checks", "POST", { by, count: draw.count });
      await this.load();
    };
    const drawing = { onclick: () => this.#trying(drawNow), title: `So that each group has ${draw.count}` };
    const noun = groups.some(({ drawn }) => drawn) ? "more spot check" : "spot check";
    const canDraw = isProject && draw.new > 0;
    return [
      heading,
      h("small", null, isProject ? purpose : "They need a project, which keeps the draw."),
      next && h("a.button.primary", { href: `?case=${next.id}` }, "Label the next spot check"),
      canDraw && h(next || draw.isFurther ? "button" : "button.primary", drawing, `Draw ${counted(draw.new, noun)}`),
      groups.map(account),
      isProject && !columns.length && h("small", null, "To compare groups, give the project a cases.csv with columns."),
    ].flat();
  }

  #leftOut({ leftOut }) {
    const entries = leftOut.map(({ name, reason }) => h("li", null, h("b", null, name), `: ${reason}`));
    const summary = h("summary", null, `${counted(leftOut.length, "case")} left out`);
    return leftOut.length > 0 && h("details", null, summary, h("ul", null, entries));
  }

  async #saveFiles() {
    this.#say("note", "Saving…");
    const { folder } = await ask("study/save", "POST", { by: this.#selects.by.value, over: this.#selects.over.value });
    const download = h("a.button", { href: "study/page" }, icon("download"), "The page, to print");
    this.#say("note", h("span", null, `The page, the tables and the figures are in ${folder}`), download);
  }

  async #trying(action) {
    this.#message.hidden = true;
    await action().catch(({ message }) => this.#say("error", message));
  }

  #say(kind, ...content) {
    Object.assign(this.#message, { className: `banner ${kind}`, hidden: false }).replaceChildren(...content);
  }
}
