// A case's labels: what people decided, laid over the prediction. An edit gives new Labels, so undoing is keeping.
import { runsOf, UNLABELLED } from "../../results/page/static/phases.js";

const SOURCES = ["unchecked", "set", "accepted", "imported"];
const [UNCHECKED, SET, ACCEPTED] = [0, 1, 2];

export class Labels {
  /** `spans` are [start, end, phase name or null, source], as the server keeps them. */
  static from({ spans, checked }, names, predicted, seconds) {
    const labels = Object.assign(new Labels(), { names, predicted, checked, splits: new Set() });
    labels.phases = new Int16Array(seconds);
    labels.sources = new Uint8Array(seconds);
    labels.#forget(0, seconds);
    for (const [index, [start, end, name, source]] of spans.entries()) {
      if (source !== "unchecked") labels.#paint(start, end, names.indexOf(name), SOURCES.indexOf(source));
      if (spans[index - 1]?.[2] === name && spans[index - 1][3] === source) labels.splits.add(start);
    }
    // Someone's own file may be whole, yet stop long before the recording does.
    labels.checked &&= labels.checkedSeconds() >= seconds - 2;
    return labels;
  }

  get seconds() {
    return this.phases.length;
  }

  /** A prediction that nobody checked is left out, so that it cannot be trained on. */
  toJSON() {
    const decided = (second) => (this.sources[second] ? this.phases[second] : UNLABELLED);
    const breaksAt = (second) => this.sources[second] !== this.sources[second - 1] || this.splits.has(second);
    const spans = runsOf(this.seconds, decided, breaksAt).map(([start, end, phase]) => {
      return [start, end, this.names[phase] ?? null, SOURCES[this.sources[start]]];
    });
    return { spans, checked: this.checked };
  }

  /** [start, end, phase, its checked seconds] */
  segments() {
    const runs = runsOf(
      this.seconds,
      (second) => this.phases[second],
      (second) => this.splits.has(second),
    );
    return runs.map(([start, end, phase]) => [start, end, phase, this.checkedSeconds(start, end)]);
  }

  checkedRuns() {
    return runsOf(this.seconds, (second) => this.sources[second] !== UNCHECKED).filter((run) => run[2]);
  }

  checkedSeconds(start = 0, end = this.seconds) {
    let count = 0;
    for (let second = start; second < end; second++) if (this.sources[second]) count++;
    return count;
  }

  /** The last second up to `second` that a person decided; -1 if there is none. */
  lastChecked(second) {
    return this.sources.subarray(0, second + 1).findLastIndex(Boolean);
  }

  withPhase(start, end, phase) {
    return this.#changed((labels) => labels.#paint(start, end, phase, SET));
  }

  /** Only the seconds that change sides count as checked. Segments that the boundary passes are swallowed. */
  withBoundary(from, to) {
    const [before, after] = [this.phases[from - 1], this.phases[from]];
    return this.#changed((labels) => {
      labels.splits.delete(from);
      if (before === after) labels.splits.add(to);
      else labels.#paint(Math.min(from, to), Math.max(from, to), to > from ? before : after, SET);
    });
  }

  withSplit(second) {
    return this.#changed((labels) => labels.splits.add(second));
  }

  /** Joins the segment `start` to `end` to the one before it. */
  withMerged(start, end) {
    return this.#changed((labels) => {
      labels.splits.delete(start);
      if (this.phases[start] !== this.phases[start - 1]) labels.#paint(start, end, this.phases[start - 1], SET);
    });
  }

  withAccepted(start, end) {
    return this.#changed(({ sources }) => {
      for (let second = start; second < end; second++) sources[second] ||= ACCEPTED;
    });
  }

  withForgotten(start, end) {
    return this.#changed((labels) => {
      labels.#forget(start, end);
      labels.checked = false;
    });
  }

  withChecked(checked) {
    return Object.assign(this.withAccepted(0, checked ? this.seconds : 0), { checked });
  }

  #changed(change) {
    const copies = { phases: this.phases.slice(), sources: this.sources.slice(), splits: new Set(this.splits) };
    const labels = Object.assign(new Labels(), this, copies);
    change(labels);
    return labels;
  }

  #paint(start, end, phase, source) {
    this.phases.fill(phase, start, end);
    this.sources.fill(source, start, end);
    for (const split of this.splits) if (start < split && split < end) this.splits.delete(split);
  }

  #forget(start, end) {
    this.#paint(start, end, UNLABELLED, UNCHECKED);
    if (this.predicted) this.phases.set(this.predicted.subarray(start, end), start);
  }
}
