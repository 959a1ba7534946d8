// The screen on which one case is labelled or corrected: by answering questions, or on the timeline.
import { CaseView, checkedMark } from "../../results/page/static/case-view.js";
import { caseHeading, clock, counted, h, icon, showDialog } from "../../results/page/static/dom.js";
import { UNLABELLED } from "../../results/page/static/phases.js";
import { addEditing, checkedLane, labelsLane } from "./editing.js";
import { Editor } from "./editor.js";
import { filmstrip } from "./filmstrip.js";
import { Guide } from "./guide.js";
import { Quiz } from "./quiz.js";
import { ask, Pictures } from "./requests.js";
import { Saver } from "./saver.js";
import { showVersions, watchSaving } from "./trust.js";

const CONFIRM_BELOW_ACCURACY = 0.9;

export async function showCase(id, address) {
  const data = await ask(`${address}/`);
  new CaseScreen(id, address, data).start();
}

class CaseScreen {
  constructor(id, address, data) {
    Object.assign(this, { id, address, data });
    const saver = new Saver(address, data);
    this.draft = saver.findDraft();
    // A header may understate the length. Until the true one is known, there is room for all the labels there are.
    const ends = [data.labels, this.draft?.labels].map((labels) => labels?.spans.at(-1)?.[1] ?? 0);
    if (!data.isMeasured) data.seconds = Math.max(data.seconds, ...ends);
    for (const [index, part] of data.parts.entries()) part.address = `${address}/video/${index}`;

    this.pictures = new Pictures(address);
    this.view = new CaseView(data, this.pictures);
    this.editor = new Editor(this.view, saver);
    this.guide = new Guide(this.view, this.editor, address);
    this.quiz = new Quiz(this.view, this.editor, this.guide, () => this.#toggleChecked());
    this.#addCommands();
    this.#layOut();
  }

  start() {
    const { view, editor, data } = this;
    const scanned = ask(`${this.address}/media`).then((media) => this.#fitToRecording(media));
    scanned.catch((error) => view.banner("media", "error", error.message));
    /** Resolves once the player and the labels have the recording's true length. */
    view.measured = data.isMeasured ? Promise.resolve() : scanned;

    for (const [index, note] of data.notes.entries()) view.banner(`note-${index}`, "note", note);
    view.showWarnings();
    editor.dispatchEvent(new Event("change"));
    if (this.draft) this.#recover(this.draft);
    const { labels, stored } = editor;
    const suitsQuestions = !stored.hold && !labels.checked && (labels.guided || !labels.checkedSeconds());
    const asked = { "#questions": true, "#timeline": false }[location.hash];
    this.#setMode(asked ?? suitsQuestions);
  }

  #setMode(isAsking) {
    const { view, editor } = this;
    view.commands.mode = isAsking ? "questions" : "timeline";
    document.body.dataset.mode = view.commands.mode;
    for (const [index, button] of [...this.modes.children].entries()) button.ariaPressed = isAsking === !index;
    this.quiz.open(isAsking);
    view.toast.replaceChildren();
    if (isAsking) return;
    this.#draw(editor.labels);
    if (!editor.labels.checkedSeconds()) {
      view.say(view.predicted ? "D goes to the next doubt, and ? lists the keys" : "A phase's key starts it here");
    }
  }

  /** A choice of mode lasts through a reload and into the next case. */
  #chooseMode(isAsking) {
    history.replaceState(null, "", isAsking ? "#questions" : "#timeline");
    if (isAsking !== this.quiz.isOpen) this.#setMode(isAsking);
  }

  #draw(labels) {
    const other = this.view.reference ?? this.view.predicted;
    const isChecked = (start, end) => labels.checkedSeconds(start, end) === Math.min(end, labels.seconds) - start;
    this.view.update(labels.segments(), other && [labels.phases, other], isChecked);
  }

  #layOut() {
    const { view, editor, quiz, data } = this;
    view.build({
      ownLanes: [labelsLane(view, editor, (labels) => this.#draw(labels)), checkedLane(editor)],
      comparedNames: (view.reference ?? view.predicted) && ["labels", view.reference ? "annotation" : "prediction"],
      describeSegment: ([start, end, , checked]) => {
        const remark = [checked && "partly checked", view.meanConfidence(start, end)].filter(Boolean).join(" · ");
        return [null, checked === end - start ? checkedMark() : h("small", null, remark)];
      },
    });
    editor.addEventListener("change", () => quiz.isOpen || this.#draw(editor.labels));

    const { tools, palette } = addEditing(view, editor);
    const lookAt = (second) => (quiz.isOpen ? quiz.lookAt(second) : view.player.seek(second));
    document.title = `${data.name} · Surgformer review`;
    document.body.classList.add("case");
    document.body.append(
      view.banners,
      h(
        "main",
        null,
        h("div#viewer", null, h("div", null, view.screen, filmstrip(view, editor, this.pictures, lookAt))),
        [quiz.card, quiz.desk, view.panel.element],
        h("div.card#desk", null, view.transport, view.tracks.element, h("div#editing", null, palette, tools)),
      ),
    );
    document.body.prepend(this.#heading());
    explainPictures(view);
  }

  #addCommands() {
    const { view, editor, quiz } = this;
    const reporting = (work) => () => work().catch((error) => view.say(error.message));
    view.commands.add("Keep and finish", {
      switch: ["J", "Switch between the questions and the timeline", () => this.#chooseMode(!quiz.isOpen)],
      undo: ["Ctrl+Z", "Undo", () => (quiz.isOpen ? quiz : editor).undo()],
      redo: ["Ctrl+Shift+Z Ctrl+Y", "Redo", () => editor.redo()],
      history: ["H", "Earlier versions", reporting(() => showVersions(view, editor, this.address))],
      check: ["C", "Mark as checked, saving all the rest as it is shown", () => this.#toggleChecked()],
      "next-case": ["N", "Next case to check", reporting(() => this.#nextCase())],
      archive: ["L", "List of cases", () => this.#leaveFor("./")],
    });
  }

  #heading() {
    const { view, editor, data } = this;
    const { commands } = view;
    const plain = (command) => commands.button(command, { icon: command, look: ".plain" });
    const [undo, redo, facts] = [plain("undo"), plain("redo"), h("p.facts")];
    const check = commands.button("check", { text: " ", look: ".primary" });
    const marks = data.prediction?.marks.filter(({ isWarning }) => !isWarning) ?? [];
    facts.title = marks.map(({ text }) => text).join(" ");
    editor.addEventListener("change", () => {
      const { labels, past, future } = editor;
      [undo.disabled, redo.disabled] = [!past.length, !future.length];
      check.ariaPressed = labels.checked;
      check.replaceChildren(icon("check"), labels.checked ? "Checked" : "Mark as checked");
      const share = `${Math.floor((100 * labels.labelledSeconds) / labels.seconds)}% labelled`;
      facts.textContent = [
        labels.guided && !labels.checked ? counted(labels.answers.length, "answer") : share,
        data.parts.length > 1 && counted(data.parts.length, "file"),
        data.prediction && `predicted by ${data.prediction.model}`,
        ...marks.map(({ name }) => name.toLowerCase()),
      ]
        .filter(Boolean)
        .join(" · ");
    });
    const mode = (text, isAsking) => h("button", { title: "J", onclick: () => this.#chooseMode(isAsking) }, text);
    this.modes = h(
      "div#modes",
      { role: "group", "aria-label": "Label by" },
      mode("Questions", true),
      mode("Timeline", false),
    );
    return h(
      "header#top",
      null,
      commands.button("archive", { icon: "back", text: "Cases", look: ".plain" }),
      [caseHeading(data.name), facts, watchSaving(view, editor, this.address)],
      h("div#actions", null, this.modes, h("div.group", null, undo, redo, plain("history"), plain("keys")), [
        check,
        commands.button("next-case", { text: "Next case" }),
      ]),
    );
  }

  async #toggleChecked() {
    const { view, editor, guide } = this;
    if (editor.labels.checked) return editor.apply(editor.labels.withoutCheck(), "No longer marked as checked");
    if (!(await view.measured.then(() => true).catch(() => false))) return view.say("The recording cannot be read");
    await guide.settled();
    const labels = this.quiz.isOpen ? editor.labels.forQuestions() : editor.labels;
    const hasGrounds = labels.labelledSeconds || (view.predicted && labels.phases.some((id) => id !== UNLABELLED));
    if (!hasGrounds) return view.say("Nothing is labelled yet");
    if (labels.guided && guide.problem) return view.say(guide.problem);

    const rest = labels.seconds - labels.checkedSeconds();
    const message = `Marked as checked${rest ? `, which saves the other ${clock(rest)} as shown` : ""}`;
    const mark = () => editor.apply(labels.withCheck(view.predicted), message);
    const accuracy = labels.guided ? (guide.advice?.expectedAccuracy ?? 1) : 1;
    return accuracy < CONFIRM_BELOW_ACCURACY ? confirmEarlyEnd(accuracy, mark) : mark();
  }

  async #nextCase() {
    const { rows } = await ask("archive");
    const open = rows.filter((row) => row.id === this.id || (row.state !== "checked" && !row.problem));
    const next = open[(open.findIndex((row) => row.id === this.id) + 1) % open.length];
    if (!next || next.id === this.id) this.view.say("No other case is left to check");
    else await this.#leaveFor(`?case=${next.id}${location.hash}`);
  }

  async #leaveFor(place) {
    const { saver } = this.editor;
    if (saver.state === "saving") await new Promise((done) => saver.addEventListener("change", done, { once: true }));
    location.assign(place);
  }

  #recover(draft) {
    const { view, editor } = this;
    const unknown = editor.unknownPhase(draft.labels);
    if (unknown) {
      const remedy = "Start the app again with it among the phases to recover them.";
      view.banner("draft", "error", `This browser holds unsaved changes with the phase “${unknown}”. ${remedy}`);
      return;
    }
    editor.saver.adopt(draft, editor.stored);
    editor.remember(editor.labels.toJSON(), "Recovering unsaved changes");
    editor.replace(editor.parse(draft.labels), "Recovered unsaved changes");
    view.banner("draft", "note", "Changes that had not been saved were recovered from this browser.");
  }

  /** The screen may open on what the files' headers say, and this follows once the server has read through them. */
  #fitToRecording({ parts, seconds }) {
    const { view, editor } = this;
    const { player } = view;
    const hasMoved = parts.some(({ start }, index) => start !== player.parts[index].start);
    for (const [index, part] of parts.entries()) Object.assign(player.parts[index], part);
    if (seconds !== player.seconds || hasMoved) {
      player.seconds = seconds;
      editor.refit();
      view.tracks.zoom(0);
      player.seek(player.time);
    }
    const labelled = editor.stored.spans.findLast(([, , phase]) => phase)?.[1];
    if (labelled > seconds + 2) {
      view.banner("length", "note", `The labels last ${clock(labelled)}, and the recording only ${clock(seconds)}.`);
    }
    document.body.dataset.scanned = true;
  }
}

function confirmEarlyEnd(accuracy, mark) {
  const text = `Only about ${Math.floor(100 * accuracy)}% of this case is expected to be right so far, and a model would be trained on all of it.`;
  const keepOn = h("button.primary", { onclick: () => dialog.close() }, "Keep answering");
  const anyway = h("button", { onclick: () => [dialog.close(), mark()] }, "Mark as checked anyway");
  const dialog = showDialog("Finish early?", h("p.prose", null, text), h("div.bar", null, keepOn, anyway));
  keepOn.focus();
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
