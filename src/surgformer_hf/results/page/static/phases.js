// @ts-check
// Phases, and stretches of them. A run is [start, end, phase id] in whole seconds, without its end.
import { h } from "./dom.js";

export const UNLABELLED = -1;
export const PHASE_KEYS = "123456789QWERTYUIOP";

/** Gives each phase a symbol, which tells it apart without colour and is its key. Index -1 is "unlabelled". */
export function withSymbols(described) {
  const phases = described.map(({ name, colour }, id) => {
    const [red, green, blue] = colour.match(/\w\w/g).map((hex) => (Number.parseInt(hex, 16) / 255) ** 2.2);
    const ink = 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.2 ? "#10151d" : "#fff";
    return { id, name, colour, ink, symbol: PHASE_KEYS[id] ?? String(id + 1) };
  });
  phases[UNLABELLED] = { id: UNLABELLED, name: "No phase", colour: "#dfe3ea", ink: "#4d5869", symbol: "0" };
  return phases;
}

export function chip({ colour, ink, symbol }) {
  return h("span.chip", { style: { background: colour, color: ink }, "data-symbol": symbol, "aria-hidden": true });
}

export const named = (phase) => h("span.phase", { title: phase.name }, chip(phase), h("span", null, phase.name));

export function perSecond(runs, seconds) {
  const phases = new Int16Array(seconds).fill(UNLABELLED);
  for (const [start, end, phase] of runs) phases.fill(phase, start, end);
  return phases;
}

/** The runs of `valueAt(second)`, which also break wherever `breaksAt(second)`. */
export function runsOf(seconds, valueAt, breaksAt = (_second) => false) {
  const runs = [];
  for (let second = 0; second < seconds; second++) {
    const [value, last] = [valueAt(second), runs[runs.length - 1]];
    if (last && last[2] === value && !breaksAt(second)) last[1]++;
    else runs.push([second, second + 1, value]);
  }
  return runs;
}

/** The index of the last run that starts by `time`; -1 if none does. */
export function indexAt(runs, time) {
  let [low, high] = [0, runs.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (runs[middle][0] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** Where both have a phase and they disagree: [start, end, one's phase, other's phase]. */
export function differencesOf(one, other) {
  const seconds = Math.min(one.length, other.length);
  const differs = (second) => one[second] !== other[second] && Math.min(one[second], other[second]) !== UNLABELLED;
  const changes = (second) => one[second] !== one[second - 1] || other[second] !== other[second - 1];
  return runsOf(seconds, differs, changes)
    .filter(([, , isDifferent]) => isDifferent)
    .map(([start, end]) => [start, end, one[start], other[start]]);
}

export function durationsOf(runs, phases) {
  const durations = phases.map(() => 0);
  for (const [start, end, phase] of runs) if (phase !== UNLABELLED) durations[phase] += end - start;
  return durations;
}
