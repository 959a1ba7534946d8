// @ts-check
// The labels on screen, with their undo history. What an edit does to them is for the server to say.
import { RETRY_MILLISECONDS } from "./saver.js";

const MOST_UNDOS = 500;
const WATCHED_MILLISECONDS = 4000;
/** These can be said of labels that are in someone else's file. */
const MARKS = ["MarkOutside", "MarkLookedThrough"];

/**
 * Fires "change" when `labels` or `stored` do, "settled" when no more changes are under way, and "held" when an edit is
 * refused because the labels may not be edited.
 */
export class Editor extends EventTarget {
  past = [];
  future = [];
  isEdited = false;
  /** The seconds that were played or stepped through, and that the server has not heard of: [start, end]. */
  watched = null;
  #timers = { watched: 0, retry: 0 };

  constructor(view, saver) {
    super();
    this.view = view;
    this.saver = saver;
    /** As the server's `describe_labels` and `describe_stored` give them. */
    this.labels = view.data.labels;
    this.stored = view.data.stored;
    view.player.addEventListener("passed", ({ detail: [from, to] }) => this.#watch(from, to + 1));
    view.player.addEventListener("state", () => view.player.playing || this.sendWatched());
    addEventListener("pagehide", () => this.sendWatched());
  }

  /** Makes one of the server's edits, by default at the playhead. Resolves to its answer, or to null if refused. */
  async edit(type, fields = {}) {
    if (this.stored.hold && !(MARKS.includes(type) && this.stored.canTakeOver)) {
      this.dispatchEvent(new Event("held"));
      return null;
    }
    this.sendWatched();
    return this.#apply({ type, second: this.view.player.second, ...fields });
  }

  sendWatched() {
    if (!this.watched) return;
    const [second, end] = this.watched;
    this.watched = null;
    clearTimeout(this.#timers.watched);
    this.#apply({ type: "Watch", second, end });
  }

  /** Each resolves to the step that it took, if there was one. */
  undo() {
    return this.#travel("past", "future", "Undone");
  }

  redo() {
    return this.#travel("future", "past", "Redone");
  }

  /** Saves other labels, or else those on screen once more. */
  replace(action, labelling = null) {
    return this.#inTurn(async () => {
      if (labelling) this.#remember(action);
      this.#take(await this.saver.send({ labels: labelling ?? this.labels.labelling, action }));
    });
  }

  recover(draft) {
    return this.#inTurn(async () => {
      const answer = await this.saver.recover(draft, this.stored);
      this.#remember("Recovering unsaved changes");
      this.#take(answer);
    });
  }

  /** Shows the labels on disk, which `fetch` gives. What is on screen is first made safe, and Undo brings it back. */
  load(fetch) {
    return this.#inTurn(async () => {
      const onDisk = await fetch();
      await this.saver.putAside();
      if (this.isEdited) this.#remember("Loading the other labels");
      this.saver.resume(onDisk);
      [this.labels, this.stored, this.isEdited] = [onDisk.labels, onDisk.stored, false];
      this.dispatchEvent(new Event("change"));
      return onDisk;
    });
  }

  #watch(start, end) {
    const mayRunOn = this.labels.openEnds.length || this.saver.isBusy;
    if (this.view.commands.mode !== "timeline" || !mayRunOn || this.stored.hold) return;
    const goesOn = this.watched && this.watched[0] <= start && start < this.watched[1];
    if (goesOn) this.watched[1] = Math.max(this.watched[1], end);
    else {
      this.sendWatched();
      this.watched = [start, end];
      this.#timers.watched = setTimeout(() => this.sendWatched(), WATCHED_MILLISECONDS);
    }
    if (!this.view.player.playing) this.sendWatched();
  }

  #apply(edit) {
    const work = async () => {
      const { labelling, shown } = this.labels;
      const answer = await this.saver.send({ labels: labelling, shown, edits: [edit] });
      const isChanged = JSON.stringify(labelling) !== JSON.stringify(answer.labels.labelling);
      // Undoing a start takes back all that was watched since.
      const isPartOfLast = edit.type === "Watch" && ["StartPhase", "Watch"].includes(this.past.at(-1)?.type);
      if (isChanged && isPartOfLast) this.future = [];
      else if (isChanged) this.#remember(answer.message, edit);
      this.#take(answer, isChanged);
      const isOverAQuestion = edit.type === "AnswerQuestion"; // There it would read as the next picture's caption.
      if (answer.message && !isOverAQuestion) this.view.say(answer.message);
      return answer;
    };
    return this.#inTurn(work, [edit]);
  }

  async #travel(from, to, verb) {
    if (this.saver.state === "failed" && this.saver.isBusy)
      return this.view.say("That must wait until the app answers");
    this.sendWatched();
    return this.#inTurn(async () => {
      const step = this[from].pop();
      if (!step) return this.view.say(`Nothing can be ${verb.toLowerCase()}`);
      this[to].push({ ...step, labelling: this.labels.labelling });
      const action = `${verb}: ${step.message}`;
      this.#take(await this.saver.send({ labels: step.labelling, action }));
      this.view.say(action);
      return step;
    });
  }

  #remember(message, { type, second } = { type: "", second: this.view.player.second }) {
    this.past = [...this.past.slice(-MOST_UNDOS), { labelling: this.labels.labelling, message, type, second }];
    this.future = [];
  }

  #take({ labels, stored, unsaved, message }, isChanged = true) {
    [this.labels, this.stored] = [labels, stored ?? this.stored];
    this.isEdited ||= isChanged;
    clearTimeout(this.#timers.retry);
    if (unsaved?.state === "failed") this.#timers.retry = setTimeout(() => this.replace(message), RETRY_MILLISECONDS);
    this.dispatchEvent(new Event("change"));
  }

  async #inTurn(work, edits = []) {
    try {
      return await this.saver.inTurn(work, edits);
    } finally {
      if (!this.saver.isBusy) this.dispatchEvent(new Event("settled"));
    }
  }
}
