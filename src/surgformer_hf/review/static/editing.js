// The commands that change labels, the bars that hold their buttons, and the lane in which boundaries are dragged.
import { clamp, clock, h, showDialog } from "../../results/page/static/dom.js";
import { indexAt, named, PHASE_KEYS, UNLABELLED } from "../../results/page/static/phases.js";

function nearestBoundary(segments, time) {
  const index = indexAt(segments, time);
  const around = [segments[index]?.[0], segments[index + 1]?.[0]].filter(Boolean);
  return around.sort((one, other) => Math.abs(one - time) - Math.abs(other - time))[0];
}

export const checkedLane = (editor) => ({
  id: "checked",
  title: "Checked",
  draw(painter) {
    painter.bands(editor.labels.savedRuns(false), "#a9d8bf");
    painter.bands(editor.labels.savedRuns(true), "#1c9159");
  },
});

export function labelsLane(view, editor, preview) {
  return {
    id: "ribbon",
    title: "Labels",
    describe: (second) => view.phases[editor.labels.phases[second]].name,
    draw: (painter) => painter.ribbon(view.segments, view.phases),
    grab(time, reach) {
      const from = nearestBoundary(view.segments, time);
      if (!from || Math.abs(from - time) > reach) return null;
      let to = from;
      return {
        move(pointer) {
          to = clamp(Math.round(from + pointer - time), 0, view.player.seconds);
          preview(editor.labels.withBoundary(from, to));
          view.player.seek(to);
        },
        drop() {
          editor.apply(editor.labels.withBoundary(from, to), `Boundary at ${clock(to)}`);
          preview(editor.labels);
        },
        cancel: () => preview(editor.labels),
      };
    },
  };
}

export function addEditing(view, editor) {
  const { commands, player, phases } = view;
  const stretch = (start, end) => `${clock(start)} to ${end === player.seconds ? "the end" : clock(end)}`;
  const setPhase = (start, end, id) =>
    editor.apply(editor.labels.withPhase(start, end, id), `${phases[id].name}, ${stretch(start, end)}`);
  const startPhase = (id) => {
    const [start, end] = [player.second, view.segment[1]];
    const hint = end === player.seconds && id !== UNLABELLED && !editor.labels.background;
    const message = `${phases[id].name}, ${stretch(start, end)}`;
    if (editor.apply(editor.labels.withStart(start, end, id), message) && hint) {
      view.say(`${message}. If you stop before that, press 0 there`);
    }
  };
  const relabel = (id) => setPhase(view.segment[0], view.segment[1], id);

  const moveBoundary = (target) => () => {
    const from = nearestBoundary(view.segments, player.second);
    if (!from) return view.say("There is no boundary yet");
    const to = target(from);
    if (editor.apply(editor.labels.withBoundary(from, to), `Boundary at ${clock(to)}`)) player.seek(to);
  };
  const carryOn = () => {
    const last = editor.labels.lastChecked(player.second);
    if (last < 0) view.say("Start a phase first");
    else setPhase(last, player.second + 1, editor.labels.phases[last]);
  };
  const split = () => {
    if (player.second === view.segment[0]) view.say("There is a boundary here already");
    else editor.apply(editor.labels.withSplit(player.second), `Split at ${clock(player.second)}`);
  };
  const merge = () => {
    const [start, end] = view.segment;
    if (!start) return view.say("There is no segment before this one");
    const { name } = phases[editor.labels.phases[start - 1]];
    editor.apply(editor.labels.withMerged(start, end), `${name}, ${stretch(start, end)}`);
  };
  const accept = (start, end) =>
    editor.apply(editor.labels.withAccepted(start, end), `Accepted ${stretch(start, end)}`);
  const acceptSegment = () => {
    const [start, end] = view.segment;
    if (accept(start, end) && end < player.seconds) player.seek(end);
  };
  const acceptDoubt = () => {
    const doubt = view.doubts.find(([start, end]) => start <= player.second && player.second < end);
    if (!doubt) return view.say("The playhead is in no doubt. D goes to the next");
    if (!accept(doubt[0], doubt[1])) return;
    const next = view.openDoubts.find(([start]) => start > player.second) ?? view.openDoubts[0];
    if (next) player.seek(next[0]);
    else view.say("No doubts are left");
  };
  const forget = () => {
    const [start, end] = view.segment;
    editor.apply(editor.labels.withForgotten(start, end), `Reset ${stretch(start, end)}`);
  };

  const choices = [...phases, phases[UNLABELLED]];
  for (const { id, symbol } of choices.filter((phase) => phase.id < PHASE_KEYS.length)) {
    const keyed = {
      [`start-${id}`]: [symbol, "", () => startPhase(id)],
      [`relabel-${id}`]: [`Shift+${symbol}`, "", () => relabel(id)],
    };
    commands.add(null, keyed, "timeline");
  }
  const range = `1…${phases[Math.min(phases.length, PHASE_KEYS.length) - 1].symbol}`;
  const listed = {
    starting: [range, "Start that phase at the playhead"],
    relabelling: [`Shift+${range}`, "Relabel the whole segment"],
    unlabelled: ["0", "Leave unlabelled from here", () => startPhase(UNLABELLED)],
    "nudge-back": [",", "Nearest boundary 1 s earlier", moveBoundary((from) => from - 1)],
    "nudge-forward": [".", "Nearest boundary 1 s later", moveBoundary((from) => from + 1)],
    bring: ["B", "Nearest boundary to the playhead", moveBoundary(() => player.second)],
    "carry-on": ["K", "Keep the last checked phase going to the playhead", carryOn],
    split: ["S", "Split the segment at the playhead", split],
    merge: ["M", "Merge the segment into the one before", merge],
    accept: ["A", "Accept the segment, and go on", acceptSegment],
    ...(view.lists.doubts && { "accept-doubt": ["V", "Accept the doubt, and go to the next", acceptDoubt] }),
    forget: ["X", "Reset the segment to unchecked", forget],
  };
  commands.add("Label", listed, "timeline");

  const button = (id, text) => commands.button(id, { text });
  const nudge = (id, icon) => commands.button(id, { icon, look: ".plain" });
  const choosePhase = () => {
    const choice = (phase) => h("button", { onclick: () => [dialog.close(), relabel(phase.id)] }, named(phase));
    const dialog = showDialog("Relabel the segment", h("div#relabelling", null, choices.map(choice)));
  };
  const tools = h(
    "div.bar#tools",
    null,
    h("div.stepper", null, nudge("nudge-back", "back"), "Nudge", nudge("nudge-forward", "forward")),
    [
      button("bring", "Boundary here"),
      button("carry-on", "Extend"),
      button("split", "Split"),
      button("merge", "Merge"),
    ],
    [h("button#relabel", { onclick: choosePhase }, "Relabel…"), button("forget", "Reset")],
    h(
      "div.group#accepting",
      null,
      button("accept", "Accept segment"),
      view.lists.doubts && button("accept-doubt", "Accept doubt"),
    ),
  );

  const buttons = choices.map((phase) => {
    const title = `Start at the playhead${phase.id < PHASE_KEYS.length ? ` (${phase.symbol})` : ""}`;
    const label = Object.assign(named(phase), { title: "" });
    return h("button", { title, onclick: (event) => (event.shiftKey ? relabel : startPhase)(phase.id) }, label);
  });
  player.addEventListener("time", () => {
    for (const [index, each] of buttons.entries()) each.ariaCurrent = choices[index].id === view.segment?.[2];
  });
  return { tools, palette: h("div.bar#palette", { role: "group", "aria-label": "Start a phase" }, buttons) };
}
