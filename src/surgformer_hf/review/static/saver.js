// @ts-check
// Sends every change to the server in turn, and keeps it in the browser until the server has it on disk.
import { ask, pause } from "./requests.js";

export const RETRY_MILLISECONDS = 2000;
const DRAFT = "surgformer-draft";

let storage = null;
try {
  storage = localStorage;
} catch {
  // A browser that forbids site data throws at the very name.
}

/** The keys of the cases for which this browser holds changes that were never saved. */
export function draftKeys() {
  const names = Object.keys(storage ?? {}).map((name) => name.split(" "));
  return new Set(names.filter(([kind]) => kind === DRAFT).map(([, key]) => key));
}

/**
 * Fires "change" when `state` does: "saved", "saving", "failed" or "conflict" (each with its `cause`), or "outdated"
 * when all is saved but other labels have since taken its place.
 */
export class Saver extends EventTarget {
  state = "saved";
  cause = "";
  #editor = crypto.randomUUID();
  #turn = Promise.resolve();
  #turnsTaken = 0;
  /** The labels on screen, and the edits that the server has yet to apply to them. */
  #labels;
  #edits = [];
  #isOnDisk = true;

  /** `key` tells this case of this labels' folder from all others in the browser's storage. */
  constructor(address, { key, recording, stored, labels }) {
    super();
    this.address = address;
    this.prefix = `${DRAFT} ${key} `;
    this.recording = this.shownRecording = recording;
    this.revision = stored.revision;
    this.#labels = labels.labelling;
    addEventListener("beforeunload", (event) => this.#hasUnsaved && event.preventDefault());
  }

  get isBusy() {
    return this.#turnsTaken > 0;
  }

  get #hasUnsaved() {
    return !this.#isOnDisk || this.#edits.length > 0;
  }

  /** Resolves once all that was asked for so far is done. */
  settled() {
    return this.#turn;
  }

  /** Does the work after all earlier work. The `edits` that it will send are kept in the browser from now on. */
  inTurn(work, edits = []) {
    this.#turnsTaken++;
    this.#edits.push(...edits);
    this.#keepDraft();
    if (["saved", "outdated"].includes(this.state)) this.#set("saving");
    const done = this.#turn.then(work).finally(() => {
      if (!--this.#turnsTaken && this.#isOnDisk) this.#set("saved");
    });
    this.#turn = done.catch(() => {});
    return done;
  }

  /** Has the server apply a change and save it. It tries until the server answers. */
  async send(change) {
    if (!change.edits) this.#note(change.labels, false);
    for (;;) {
      const answer = await this.#put(change).catch((error) => this.#set("failed", error.message));
      if (answer) {
        this.#edits.splice(0, change.edits?.length ?? 0);
        return this.#heard(answer);
      }
      await pause(RETRY_MILLISECONDS);
    }
  }

  /** What an earlier page could not save, or null. */
  findDraft() {
    const name = Object.keys(storage ?? {}).find((each) => each.startsWith(this.prefix));
    return name ? { recording: this.recording, ...JSON.parse(storage.getItem(name)), name } : null;
  }

  /** Sends a draft. If the labels or the recording have changed since it was made, that is a conflict. */
  async recover({ name, revision, recording, labels, edits }, { editor }) {
    const basis = { revision: name === this.prefix + editor ? this.revision : revision, recording };
    const answer = await this.#put({ labels, edits, action: "Recovered unsaved changes", ...basis });
    Object.assign(this, basis);
    this.#heard(answer);
    storage.removeItem(name);
    return answer;
  }

  /** Has the server keep what is unsaved as a version, before other labels are shown in its place. */
  async putAside() {
    if (!this.#isOnDisk) await ask(`${this.address}/versions`, "POST", this.#body({ labels: this.#labels }));
  }

  /** Ends a conflict: what was unsaved is dropped, and from here on we follow the labels on disk. */
  resume({ stored, labels }) {
    [this.revision, this.recording] = [stored.revision, this.shownRecording];
    this.#note(labels.labelling, true);
    this.#set(this.isBusy ? "saving" : "saved");
  }

  /** Whether all of ours are saved, and the labels on disk are no longer those that were `known`. */
  async isOutdated(known) {
    const { revision } = this;
    if (this.state !== "saved") return false;
    const stored = await ask(`${this.address}/stored`);
    const isAtRest = this.state === "saved" && revision === this.revision;
    if (!isAtRest || (stored.revision === revision && stored.hold === known.hold)) return false;
    this.#set("outdated");
    return true;
  }

  #body(content) {
    return { revision: this.revision, editor: this.#editor, recording: this.recording, ...content };
  }

  #put(change) {
    return ask(`${this.address}/labels`, "PUT", this.#body(change));
  }

  #heard(answer) {
    const { labels, stored, unsaved } = answer;
    if (stored) this.revision = stored.revision;
    this.#note(labels.labelling, !unsaved);
    this.#set(unsaved?.state ?? "saving", unsaved?.cause);
    return answer;
  }

  #note(labels, isOnDisk) {
    [this.#labels, this.#isOnDisk] = [labels, isOnDisk];
    this.#keepDraft();
  }

  #keepDraft() {
    const [name, { revision, recording }] = [this.prefix + this.#editor, this];
    try {
      if (!this.#hasUnsaved) storage.removeItem(name);
      else storage.setItem(name, JSON.stringify({ labels: this.#labels, edits: this.#edits, revision, recording }));
    } catch {
      // Storage is full or forbidden. The save itself goes on, and leaving the page before it ends is still asked about.
    }
  }

  #set(state, cause = "") {
    if (state === this.state && cause === this.cause) return;
    [this.state, this.cause] = [state, cause];
    this.dispatchEvent(new Event("change"));
  }
}
