// A case's labels: what people decided, laid over what is inferred. An edit gives new Labels, so undoing is keeping.
import { runsOf, UNLABELLED } from "../../results/page/static/phases.js";

const SOURCES = ["unchecked", "seen", "set", "inferred", "accepted", "imported"];
const [UNCHECKED, SEEN, SET, INFERRED, ACCEPTED, IMPORTED] = SOURCES.keys();
const isFromAPerson = (source) => source === SEEN || source === SET || source === IMPORTED;

/**
 * For each second, `given` and `sources` are what is saved, and `phases` is what is shown. Where nothing is saved, that
 * is the `background`: the prediction, or what the guide infers. The other fields are those of the server's `Labelling`.
 */
export class Labels {
  background = null;
  /** The answered seconds that the other answers speak against. The background shows there too. */
  overruled = [];
  splits = new Set();

  /** `spans` are [start, end, phase name or null, source], as the server keeps them. */
  static from({ spans, checked, rest = [], guided = false, skipped = [] }, names, seconds) {
    const labels = Object.assign(new Labels(), { names, checked, guided, skipped });
    labels.given = new Int16Array(seconds).fill(UNLABELLED);
    labels.sources = new Uint8Array(seconds);
    labels.isRest = new Uint8Array(seconds);
    for (const [index, [start, end, name, source]] of spans.entries()) {
      labels.given.fill(names.indexOf(name), start, end);
      labels.sources.fill(SOURCES.indexOf(source), start, end);
      if (spans[index - 1]?.[2] === name && spans[index - 1][3] === source) labels.splits.add(start);
    }
    for (const [start, end] of rest) labels.isRest.fill(1, start, end);
    // Someone's own file may be whole, yet stop long before the recording does.
    labels.checked &&= labels.checkedSeconds() >= seconds - 2;
    return labels.#resolved();
  }

  get seconds() {
    return this.given.length;
  }

  /** A prediction that nobody checked is left out, so that it cannot be trained on. */
  toJSON() {
    const breaksAt = (second) => this.sources[second] !== this.sources[second - 1] || this.splits.has(second);
    const spans = runsOf(this.seconds, (second) => this.given[second], breaksAt).map(([start, end, phase]) => {
      return [start, end, this.names[phase] ?? null, SOURCES[this.sources[start]]];
    });
    const rest = this.#runsWhere((second) => this.isRest[second]).map(([start, end]) => [start, end]);
    const checked = this.checked && this.labelledSeconds > 0;
    return { spans, checked, rest, guided: this.guided, skipped: this.skipped };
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

  /** The stretches whose phase a person gave or, with `false`, that are saved although nobody did. */
  savedRuns(byAPerson) {
    return this.#runsWhere((second) => this.sources[second] > 0 && isFromAPerson(this.sources[second]) === byAPerson);
  }

  checkedSeconds(start = 0, end = this.seconds) {
    let count = 0;
    for (let second = start; second < end; second++) if (this.sources[second]) count++;
    return count;
  }

  get labelledSeconds() {
    return this.given.reduce((count, phase) => (phase === UNLABELLED ? count : count + 1), 0);
  }

  /** The seconds that a person looked at and gave a phase. */
  get answers() {
    return [...this.sources.keys()].filter((second) => this.sources[second] === SEEN);
  }

  /** The last second up to `second` that a person decided; -1 if there is none. */
  lastChecked(second) {
    return this.sources.subarray(0, second + 1).findLastIndex((source) => source && source !== INFERRED);
  }

  /** The stretch around a second in which no other is saved. */
  gapAround(second) {
    const following = this.sources.subarray(second + 1).findIndex(Boolean);
    const start = this.sources.subarray(0, second).findLastIndex(Boolean) + 1;
    return [start, following < 0 ? this.seconds : second + 1 + following];
  }

  over(background, overruled = []) {
    return Object.assign(new Labels(), this, { background, overruled }).#resolved();
  }

  /** Where a person made the stretch's end by a split, the second beyond it is accepted, so that the end stays. */
  withPhase(start, end, phase) {
    return this.#changed((labels) => {
      labels.#paint(start, end, phase, SET);
      if (this.splits.has(start)) labels.#accept(start - 1);
      if (this.splits.has(end)) labels.#accept(end);
    });
  }

  /** The phase starts at `start`. That it lasts until `end` is only inferred, until a person starts the next one. */
  withStart(start, end, phase) {
    return this.#changed((labels) => {
      for (let second = start - 1; this.sources[second] === INFERRED && !this.isRest[second]; second--) {
        labels.sources[second] = SET;
      }
      if (this.phases[start - 1] !== phase) labels.#accept(start - 1);
      const isOpenEnded = !isFromAPerson(this.sources[end]);
      if (phase !== UNLABELLED) {
        labels.#paint(start, end, phase, isOpenEnded ? INFERRED : SET);
        labels.sources[start] = SEEN;
      } else {
        // With nothing behind the labels, this is how a person says that they stop here.
        labels.#paint(start, end, phase, this.background || end < this.seconds ? SET : UNCHECKED);
      }
    });
  }

  /** The seconds that change sides are set, and the one beyond them is accepted, so that the boundary stays there. */
  withBoundary(from, to) {
    const [before, after] = [this.phases[from - 1], this.phases[from]];
    return this.#changed((labels) => {
      labels.splits.delete(from);
      if (before === after) labels.splits.add(to);
      else if (to !== from) {
        labels.#paint(Math.min(from, to), Math.max(from, to), to > from ? before : after, SET);
        labels.#accept(to > from ? to : to - 1);
      }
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
    return this.#changed((labels) => {
      for (let second = start; second < end; second++) labels.#accept(second);
      labels.isRest.fill(0, start, end);
    });
  }

  withForgotten(start, end) {
    return this.withoutCheck().#changed((labels) => labels.#paint(start, end, UNLABELLED, UNCHECKED));
  }

  /** Saves all the rest as it is shown: as accepted where it is just what was `predicted`, and otherwise as inferred. */
  withCheck(predicted) {
    const hasAnswers = this.guided && this.sources.some(isFromAPerson);
    return this.#changed((labels) => {
      labels.checked = true;
      for (const [second, phase] of this.phases.entries()) {
        if (this.sources[second] && this.given[second] === phase) continue;
        const isAccepted = phase === UNLABELLED || (!hasAnswers && phase === predicted?.[second]);
        [labels.given[second], labels.sources[second]] = [phase, isAccepted ? ACCEPTED : INFERRED];
        labels.isRest[second] = 1;
      }
    });
  }

  withoutCheck() {
    return this.#without((second) => this.isRest[second]);
  }

  /** As the questions take them: whatever was only inferred is inferred anew. */
  forQuestions() {
    const labels = this.#without((second) => this.isRest[second] || this.sources[second] === INFERRED);
    return Object.assign(labels, { guided: true });
  }

  withAnswer(second, phase) {
    return this.forQuestions().#changed((labels) => labels.#paint(second, second + 1, phase, SEEN));
  }

  withSkip(second) {
    return Object.assign(this.forQuestions(), { skipped: [...this.skipped, second] });
  }

  #without(isDropped) {
    return this.#changed((labels) => {
      labels.checked = false;
      for (const [start, end] of this.#runsWhere(isDropped)) labels.#paint(start, end, UNLABELLED, UNCHECKED);
    });
  }

  #runsWhere(holds) {
    return runsOf(this.seconds, (second) => Boolean(holds(second))).filter((run) => run[2]);
  }

  #changed(change) {
    const labels = Object.assign(new Labels(), this, { splits: new Set(this.splits) });
    for (const name of ["given", "sources", "isRest"]) labels[name] = this[name].slice();
    change(labels);
    return labels.#resolved();
  }

  #resolved() {
    const { background, given, sources } = this;
    this.phases = given.map((phase, second) => (sources[second] ? phase : (background?.[second] ?? UNLABELLED)));
    for (const second of this.checked ? [] : this.overruled) {
      if (sources[second] === SEEN) this.phases[second] = background[second];
    }
    return this;
  }

  #paint(start, end, phase, source) {
    this.given.fill(phase, start, end);
    this.sources.fill(source, start, end);
    this.isRest.fill(0, start, end);
    this.overruled = this.overruled.filter((second) => second < start || second >= end);
    for (const split of this.splits) if (start < split && split < end) this.splits.delete(split);
  }

  #accept(second) {
    if (this.sources[second] !== UNCHECKED || this.phases[second] === UNLABELLED) return;
    [this.given[second], this.sources[second]] = [this.phases[second], ACCEPTED];
  }
}
