// The labels on screen, with their undo history and their way to disk.
import { Labels } from "./labels.js";

const MOST_UNDOS = 500;

/**
 * Fires "edit" when what is saved of `labels` changes, "change" when anything in them does, and "held" when an edit is
 * refused because they may not be edited.
 */
export class Editor extends EventTarget {
  past = [];
  future = [];
  isEdited = false;

  constructor(view, saver) {
    super();
    Object.assign(this, { view, saver });
    this.show(view.data.labels);
  }

  /** Shows the server's labels. They are kept as they came, in case the recording turns out longer. */
  show(stored) {
    [this.stored, this.isEdited] = [stored, false];
    this.#put(this.parse(stored));
  }

  parse(saved) {
    const { phases, predicted, player } = this.view;
    const names = Array.from(phases, ({ name }) => name);
    return Labels.from(saved, names, player.seconds).over(this.labels ? this.labels.background : predicted);
  }

  /** A phase of these saved labels that the app was not started with, and that `parse` would drop. */
  unknownPhase({ spans }) {
    return spans.find(([, , phase]) => phase && !this.labels.names.includes(phase))?.[2];
  }

  setBackground(background, overruled) {
    if (background === this.labels.background) return;
    this.labels = this.labels.over(background, overruled);
    this.dispatchEvent(new Event("change"));
  }

  /** Returns whether the edit was made. `second` is where undoing it leads back to. */
  apply(labels, message, second = this.view.player.second) {
    if (this.stored.hold) return !this.dispatchEvent(new Event("held"));
    const [before, after] = [this.labels.toJSON(), labels.toJSON()];
    if (JSON.stringify(before) !== JSON.stringify(after)) {
      this.remember(before, message, second);
      this.replace(labels, message, after);
    }
    this.view.say(message);
    return true;
  }

  remember(saved, message, second = this.view.player.second) {
    this.past = [...this.past.slice(-MOST_UNDOS), { saved, message, second }];
    this.future = [];
  }

  /** The save starts before the drawing, so that it is the first thing done with a key press. */
  replace(labels, action, saved = labels.toJSON()) {
    this.isEdited = true;
    this.saver.save(saved, action);
    this.#put(labels);
  }

  undo() {
    this.#travel(this.past, this.future, "Undone");
  }

  redo() {
    this.#travel(this.future, this.past, "Redone");
  }

  /** After the recording's true length has replaced its header's. A phase that ran to the end still does. */
  refit() {
    if (!this.isEdited) return this.show(this.stored);
    const saved = this.labels.toJSON();
    const last = saved.spans.at(-1);
    if (last[3] === "inferred") last[1] = Math.max(last[1], this.view.player.seconds);
    return this.replace(this.parse(saved), "Fitted to the recording's length");
  }

  #travel(from, to, verb) {
    if (this.stored.hold) return this.dispatchEvent(new Event("held"));
    const step = from.pop();
    if (!step) return this.view.say(`Nothing can be ${verb.toLowerCase()}`);
    to.push({ ...step, saved: this.labels.toJSON() });
    this.replace(this.parse(step.saved), `${verb}: ${step.message}`);
    this.view.player.seek(step.second);
    return this.view.say(`${verb}: ${step.message}`);
  }

  #put(labels) {
    this.labels = labels;
    this.dispatchEvent(new Event("edit"));
    this.dispatchEvent(new Event("change"));
  }
}
