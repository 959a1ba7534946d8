// Sends every change to the server, and keeps it in the browser until the server has it on disk.
import { ask } from "./requests.js";

const RETRY_MILLISECONDS = 2000;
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
 * Fires "change" when `state` does: "saved", "saving", "failed" (with `problem`), "conflict", or "outdated" when all
 * is saved but other labels have since taken its place.
 */
export class Saver extends EventTarget {
  state = "saved";
  problem = "";
  #editor = crypto.randomUUID();
  #unsent = null;
  #isSending = false;
  #inherited = null;

  /** `key` tells this case of this labels' folder from all others in the browser's storage. */
  constructor(address, { key, recording, labels }) {
    super();
    Object.assign(this, { address, recording, revision: labels.revision, prefix: `${DRAFT} ${key} ` });
    this.shownRecording = recording;
    addEventListener("beforeunload", (event) => this.#unsent && event.preventDefault());
  }

  /** What an earlier page could not save, or null. */
  findDraft() {
    const name = Object.keys(storage ?? {}).find((each) => each.startsWith(this.prefix));
    return name ? { recording: this.recording, ...JSON.parse(storage.getItem(name)), name } : null;
  }

  /** The next save takes the draft's place. If the labels or the recording have changed since, that is a conflict. */
  adopt({ name, revision, recording }, { editor, hold }) {
    [this.#inherited, this.recording] = [name, recording];
    if (hold || (revision !== this.revision && name !== this.prefix + editor)) {
      this.revision = revision;
      this.#set("conflict");
    }
  }

  save(labels, action) {
    const { revision, recording } = this;
    this.#unsent = { ...labels, action };
    try {
      storage.setItem(this.prefix + this.#editor, JSON.stringify({ labels, revision, recording }));
      if (this.#inherited) storage.removeItem(this.#inherited);
      this.#inherited = null;
    } catch {
      // Storage is full or forbidden. The save itself goes on, and leaving the page before it ends is still asked about.
    }
    if (["saved", "outdated"].includes(this.state)) this.#set("saving");
    this.#send();
  }

  /** Has the server keep what is unsaved as a version, before other labels are shown in its place. */
  async putAside() {
    if (this.#unsent) await ask(`${this.address}/versions`, "POST", this.#body(this.#unsent));
  }

  /** Ends a conflict: what was unsaved is dropped, and from here on we follow that revision. */
  resume(revision) {
    [this.revision, this.recording] = [revision, this.shownRecording];
    this.#finish();
  }

  /** The server's labels, if all of ours are saved and those are no longer they; otherwise null. */
  async findNewer(hold) {
    const { revision } = this;
    if (this.state !== "saved") return null;
    const stored = await ask(`${this.address}/labels`);
    const isAtRest = this.state === "saved" && revision === this.revision;
    if (!isAtRest || (stored.revision === revision && stored.hold === hold)) return null;
    this.#set("outdated");
    return stored;
  }

  #body(labels) {
    return { ...labels, revision: this.revision, editor: this.#editor, recording: this.recording };
  }

  async #send() {
    if (this.#isSending || this.state === "conflict" || !this.#unsent) return;
    const labels = this.#unsent;
    this.#isSending = true;
    const answer = await ask(`${this.address}/labels`, "PUT", this.#body(labels)).catch((error) => error);
    this.#isSending = false;
    if (answer instanceof Error) {
      this.#set(answer.status === 409 ? "conflict" : "failed", answer.message);
      setTimeout(() => this.#send(), RETRY_MILLISECONDS);
      return;
    }
    this.revision = answer.revision;
    if (labels === this.#unsent) this.#finish();
    else this.#send();
  }

  #finish() {
    this.#unsent = null;
    storage?.removeItem(this.prefix + this.#editor);
    this.#set("saved");
  }

  #set(state, problem = "") {
    if (state === this.state && problem === this.problem) return;
    Object.assign(this, { state, problem });
    this.dispatchEvent(new Event("change"));
  }
}
