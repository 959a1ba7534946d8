// @ts-check
// The screen on which one case is labelled or corrected: by answering questions, or on the timeline.
import { CaseView, givenMark } from "../../results/page/static/case-view.js";
import { caseHeading, counted, h, icon } from "../../results/page/static/dom.js";
import { perSecond, UNLABELLED } from "../../results/page/static/phases.js";
import { toggleChecked } from "./checking.js";
import { addEditing, labelsLane } from "./editing.js";
import { Editor } from "./editor.js";
import { Filmstrip } from "./filmstrip.js";
import { fetchCase } from "./opening.js";
import { OutsideReview, outsideKey } from "./outside-review.js";
import { Quiz } from "./quiz.js";
import { ask, Pictures } from "./requests.js";
import { Saver } from "./saver.js";
import { showVersions, watchSaving, watchStored } from "./trust.js";

const MODES = { questions: "Questions", timeline: "Timeline", outside: "Outside" };

export async function showCase(id, address) {
  new CaseScreen(id, address, await fetchCase(address)).start();
}

class CaseScreen {
  /** Where the timeline's playhead was. The questions jump about, and must not take it with them. */
  #timelineSecond = 0;

  constructor(id, address, data) {
    this.id = id;
    this.address = address;
    this.data = data;
    for (const [index, part] of data.parts.entries()) part.address = `${address}/video/${index}`;
    this.view = new CaseView(data, new Pictures(address));
    this.editor = new Editor(this.view, new Saver(address, data));
    this.filmstrip = new Filmstrip(this.view, (second) => this.#lookAt(second));
    this.#addCommands();
    this.quiz = new Quiz(this.view, this.editor, this.filmstrip, address);
    this.outside = new OutsideReview(this.view, this.editor);
    this.#layOut();
  }

  start() {
    const { view, editor, data } = this;
    for (const [index, note] of data.notes.entries()) view.banner(`note-${index}`, "note", note);
    view.showWarnings();
    editor.dispatchEvent(new Event("change"));
    const draft = editor.saver.findDraft();
    if (draft) this.#recover(draft);

    const { labels, stored } = editor;
    const suitsQuestions = !stored.hold && !labels.isChecked && (labels.answerCount || !labels.labelledSeconds);
    const chosen = location.hash.slice(1);
    this.#timelineSecond = Math.max((labels.openEnds.at(-1)?.[1] ?? 0) - 1, 0);
    this.#setMode(
      data.isSpotCheck
        ? "questions"
        : Object.hasOwn(MODES, chosen)
          ? chosen
          : suitsQuestions
            ? "questions"
            : "timeline",
    );
    document.body.dataset.scanned = "true";
  }

  #setMode(mode) {
    const { view, editor } = this;
    if (mode === "timeline" && this.data.isSpotCheck) return view.say("A spot check is labelled by answers alone");
    editor.sendWatched();
    if (document.body.dataset.mode === "timeline") this.#timelineSecond = view.player.second;
    view.commands.mode = document.body.dataset.mode = mode;
    for (const button of this.modes.children) button.ariaPressed = button.id === `show-${mode}`;
    view.toast.replaceChildren();
    this.quiz.open(mode === "questions");
    this.#draw();
    this.outside.open(mode === "outside");
    if (mode !== "timeline") return;
    view.player.restAt(this.#timelineSecond);
    if (editor.labels.labelledSeconds) return;
    view.say(
      view.predicted ? "D goes to the next doubt, and ? lists the keys" : "Play, and press each phase where it starts",
    );
  }

  /** A choice between questions and timeline lasts through a reload and into the next case. */
  #chooseMode(mode) {
    if (mode !== "outside") history.replaceState(null, "", `#${mode}`);
    if (mode !== this.view.commands.mode) this.#setMode(mode);
  }

  #lookAt(second) {
    if (this.quiz.isOpen) this.quiz.lookAt(second);
    else this.view.player.seek(second);
  }

  #draw() {
    const { view, editor, quiz } = this;
    if (quiz.isOpen) return;
    const { segments, undecided } = editor.labels;
    const isSettled = (start, end) => !undecided.some(([from, to]) => from < end && start < to);
    view.update(segments, view.reference && [perSecond(segments, view.player.seconds), view.reference], isSettled);
  }

  #layOut() {
    const { view, editor, quiz, data } = this;
    view.build({
      labelsLane: labelsLane(view, editor),
      comparedNames: view.reference && ["labels", "annotation"],
      describeSegment: ([start, end, phase, given]) => {
        const remark = given ? "partly yours" : phase === UNLABELLED ? "" : "suggested";
        return [null, given === end - start ? givenMark() : h("small", null, remark)];
      },
    });
    editor.addEventListener("change", () => this.#draw());
    watchStored(view, editor, this.address);

    const legend = h(
      "div#legend",
      null,
      [h("span.given", null, "Yours, and saved"), h("span.suggested", null, "Suggested, not saved")],
      h("span.outside", null, "Outside the body"),
    );
    const editing = h("div#editing", null, addEditing(view, editor));
    view.tracks.element.append(legend);
    document.title = `${data.name} · Surgformer review`;
    document.body.classList.add("case");
    document.body.replaceChildren(
      this.#heading(),
      view.banners,
      h(
        "main",
        null,
        h("div#viewer", null, h("div", null, view.screen, this.filmstrip.element)),
        [quiz.card, quiz.desk, this.outside.card, view.panel.element],
        h("div.card#desk", null, view.transport, view.tracks.element, editing),
      ),
    );
    explainPictures(view);
  }

  #addCommands() {
    const { view, editor, data } = this;
    const reporting = (work) => () => work().catch((error) => view.say(error.message));
    const travel = (direction) => async () => {
      const step = await editor[direction]();
      const returns = !this.quiz.isOpen || (direction === "undo" && step?.type === "AnswerQuestion");
      if (step && returns) this.#lookAt(step.second);
    };
    const show = (mode) => () => this.#chooseMode(mode);
    const next = data.isSpotCheck
      ? ["N", "Back to the study", () => this.#leaveFor("./?study")]
      : ["N", "Next case that is not checked", reporting(() => this.#nextCase())];
    view.commands.add("Look", { "show-timeline": ["J", "Show the timeline", show("timeline")] }, "questions");
    view.commands.add("Look", { "show-questions": ["J", "Show the questions", show("questions")] }, "timeline outside");
    const outside = [`Shift+${outsideKey(view.phases)}`, "Go through the stretches outside the body", show("outside")];
    view.commands.add("Look", { "show-outside": outside });
    view.commands.add("Keep and finish", {
      undo: ["Ctrl+Z", "Undo", travel("undo")],
      redo: ["Ctrl+Shift+Z Ctrl+Y", "Redo", travel("redo")],
      history: ["H", "Earlier versions", reporting(() => showVersions(view, editor, this.address))],
      check: ["C", "Mark as checked, saving all the rest as it is shown", () => toggleChecked(view, editor)],
      "next-case": next,
      archive: ["L", "List of cases", () => this.#leaveFor("./")],
    });
  }

  #heading() {
    const { view, editor, data } = this;
    const { commands } = view;
    const plain = (command) => commands.button(command, { icon: command, look: ".plain" });
    const [undo, redo, facts, unseen] = [plain("undo"), plain("redo"), h("p.facts"), h("span.count")];
    const check = commands.button("check", { text: " ", look: ".primary", once: true });
    const marks = data.prediction?.marks.filter(({ isWarning }) => !isWarning) ?? [];
    facts.title = marks.map(({ name, text }) => `${name}. ${text}`).join(" ");
    editor.addEventListener("change", () => {
      const { labels, past, future } = editor;
      [undo.disabled, redo.disabled] = [!past.length, !future.length];
      check.ariaPressed = labels.isChecked;
      check.replaceChildren(icon("check"), labels.isChecked ? "Checked" : "Mark as checked");
      unseen.textContent = labels.outside.filter(([, , isConfirmed]) => !isConfirmed).length || "";
      const share = `${Math.floor((100 * labels.labelledSeconds) / view.player.seconds)}% labelled`;
      facts.textContent = [
        data.isSpotCheck && "Spot check for the study",
        labels.answers.length && !labels.isChecked ? counted(labels.answers.length, "answer") : share,
        data.parts.length > 1 && counted(data.parts.length, "file"),
      ]
        .filter(Boolean)
        .join(" · ");
    });
    const offered = Object.entries(MODES).filter(([mode]) => mode !== "timeline" || !data.isSpotCheck);
    const buttons = offered.map(([mode, text]) => commands.button(`show-${mode}`, { text }));
    buttons.at(-1).append(unseen);
    this.modes = h("div#modes", { role: "group", "aria-label": "Show" }, buttons);
    return h(
      "header#top",
      null,
      commands.button("archive", { icon: "back", text: "Cases", look: ".plain" }),
      [caseHeading(data.name), facts, watchSaving(view, editor, this.address)],
      h("div#actions", null, this.modes, h("div.group", null, undo, redo, plain("history"), plain("keys")), [
        check,
        commands.button("next-case", { text: data.isSpotCheck ? "Back to the study" : "Next case", once: true }),
      ]),
    );
  }

  async #nextCase() {
    const { rows } = await ask("archive");
    const open = rows.filter((row) => row.id === this.id || (row.state !== "checked" && !row.problem));
    const next = open[(open.findIndex((row) => row.id === this.id) + 1) % open.length];
    if (!next || next.id === this.id) this.view.say("Every other case is checked, or has a problem");
    else await this.#leaveFor(`?case=${next.id}${location.hash}`);
  }

  async #leaveFor(place) {
    const { saver } = this.editor;
    this.editor.sendWatched();
    if (saver.state === "saving") await new Promise((done) => saver.addEventListener("change", done, { once: true }));
    location.assign(place);
  }

  async #recover(draft) {
    const { view, editor } = this;
    try {
      await editor.recover(draft);
      view.banner("draft", "note", "Changes that had not been saved were recovered from this browser.");
    } catch (error) {
      view.banner(
        "draft",
        "error",
        `This browser holds unsaved changes that cannot be recovered yet: ${error.message}`,
      );
    }
  }
}

function explainPictures({ player, screen }) {
  const notice = h("div.trouble#unplayable", { role: "alert", hidden: true });
  const badge = h("span.badge#stills", { hidden: true, title: "This browser cannot play the file itself" });
  screen.append(notice, badge);
  player.addEventListener("shown", () => {
    notice.hidden = !player.trouble;
    const retry = h("button", { onclick: () => player.seek(player.time) }, "Try again");
    notice.replaceChildren(h("h2", null, "No picture"), h("p", null, player.trouble?.message), retry);
    badge.hidden = !player.isStandingIn || Boolean(player.trouble || player.part.isPictures);
    badge.textContent = `${player.part.form} · one picture a second`;
  });
}
