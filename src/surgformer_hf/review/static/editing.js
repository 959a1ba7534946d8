// @ts-check
// The timeline's commands that change labels, the bars that hold their buttons, and the lane in which they are drawn.
import { clamp, h, showDialog } from "../../results/page/static/dom.js";
import { indexAt, named, PHASE_KEYS, UNLABELLED } from "../../results/page/static/phases.js";

function nearestBoundary(segments, time) {
  const index = indexAt(segments, time);
  const around = [segments[index]?.[0], segments[index + 1]?.[0]].filter(Boolean);
  return around.sort((one, other) => Math.abs(one - time) - Math.abs(other - time))[0];
}

/** A person's labels are solid, and what is only suggested is pale and striped. Its boundaries can be dragged. */
export function labelsLane(view, editor) {
  /** [start, end, phase] that the boundary in hand would give. */
  let dragged = null;
  const show = (stretch) => {
    dragged = stretch;
    view.tracks.draw();
  };
  const runningOn = () => {
    const [from, to] = editor.watched ?? [];
    const reached = editor.labels.openEnds.filter(([, end]) => from <= end && end < to);
    return reached.map(([, end, phase]) => [end, to, phase]);
  };
  view.player.addEventListener("passed", () => view.tracks.draw());
  return {
    id: "ribbon",
    title: "Phases",
    describe: (second) => view.phases[view.segments[indexAt(view.segments, second)][2]].name,
    draw(painter) {
      painter.fill(view.segments, view.phases);
      painter.stripe(editor.labels.undecided);
      painter.fill([...runningOn(), ...(dragged ? [dragged] : [])], view.phases);
      painter.name(view.segments, view.phases, editor.labels.undecided);
      painter.markOutside(editor.labels.outside);
    },
    grab(time, reach) {
      const from = nearestBoundary(view.segments, time);
      if (!from || Math.abs(from - time) > reach || view.commands.mode !== "timeline") return null;
      const [before, after] = [from - 1, from].map((second) => view.segments[indexAt(view.segments, second)][2]);
      let to = from;
      return {
        move(pointer) {
          to = clamp(Math.round(from + pointer - time), 0, view.player.seconds);
          show(to > from ? [from, to, before] : [to, from, after]);
          view.player.seek(to);
        },
        drop: () => editor.edit("MoveBoundary", { second: from, to }).then(() => show(null)),
        cancel: () => show(null),
      };
    },
  };
}

export function addEditing(view, editor) {
  const { commands, player, phases } = view;
  const withPhase = (type, id) => () => editor.edit(type, { phase: id === UNLABELLED ? null : phases[id].name });

  // The playhead follows a boundary, unless the person has moved it on while the edit was under way.
  let followedTo = null;
  const moveBoundary = (fields) => async () => {
    const second = player.second;
    const answer = await editor.edit("MoveBoundary", fields(second));
    if (typeof answer?.goTo !== "number" || ![second, followedTo].includes(player.second)) return;
    player.seek(answer.goTo);
    followedTo = player.second;
  };
  const accept = ([start, end]) => editor.edit("Accept", { stretch: [start, end] });
  const acceptSegment = () => {
    const [, end, phase] = view.segment;
    accept(view.segment);
    if (end < player.seconds && phase !== UNLABELLED && !editor.stored.hold) player.seek(end);
  };
  const acceptDoubt = () => {
    const doubt = view.doubts.find(([start, end]) => start <= player.second && player.second < end);
    if (!doubt) return view.say("The playhead is in no doubt. D goes to the next");
    const others = view.openDoubts.filter((other) => other !== doubt);
    const next = others.find(([start]) => start > player.second) ?? others[0];
    accept(doubt);
    if (next && !editor.stored.hold) player.seek(next[0]);
  };

  const choices = [...phases, phases[UNLABELLED]];
  for (const { id, symbol } of choices.filter((phase) => phase.id < PHASE_KEYS.length)) {
    const keyed = {
      [`start-${id}`]: [symbol, "", withPhase("StartPhase", id)],
      [`relabel-${id}`]: [`Shift+${symbol}`, "", withPhase("Relabel", id)],
    };
    commands.add(null, keyed, "timeline");
  }
  const range = `1…${phases[Math.min(phases.length, PHASE_KEYS.length) - 1].symbol}`;
  const listed = {
    starting: [range, "That phase starts here, and runs on as you play"],
    unlabelled: ["0", "No phase from here", withPhase("StartPhase", UNLABELLED)],
    stop: ["Escape", "The phase runs on no further", () => editor.edit("StopLabelling")],
    "carry-on": ["K", "The last phase that you gave goes on up to the playhead", () => editor.edit("ContinueHere")],
    relabelling: [`Shift+${range}`, "Give the whole segment that phase"],
    earlier: [",", "Move the nearest boundary 1 s earlier", moveBoundary(() => ({ by: -1 }))],
    later: [".", "Move the nearest boundary 1 s later", moveBoundary(() => ({ by: 1 }))],
    bring: ["B", "Move the nearest boundary to the playhead", moveBoundary((to) => ({ to }))],
    accept: ["A", "The segment is right as it is shown; go on", acceptSegment],
    ...(view.lists.doubts && { "accept-doubt": ["V", "The doubt is right as it is shown; go on", acceptDoubt] }),
    clear: ["X", "Remove your labels from the segment", () => editor.edit("Clear")],
  };
  commands.add("Label", listed, "timeline");
  return [palette(view, editor, withPhase), tools(view, choices, withPhase)];
}

function palette(view, editor, withPhase) {
  const buttons = Array.from(view.phases, (phase) => {
    const title = `${phase.name} starts at the playhead${phase.id < PHASE_KEYS.length ? ` (${phase.symbol})` : ""}`;
    const onclick = (event) => withPhase(event.shiftKey ? "Relabel" : "StartPhase", phase.id)();
    return h("button", { title, onclick }, Object.assign(named(phase), { title: "" }));
  });
  const running = h("div#running", { role: "status" });
  const stop = view.commands.button("stop", { text: "Stop" });
  let shown;
  view.player.addEventListener("time", () => {
    for (const [index, each] of buttons.entries()) each.ariaCurrent = index === view.segment?.[2];
    const { second } = view.player;
    const reached = (end) => (editor.watched?.[0] <= end ? Math.max(editor.watched[1], end) : end);
    const phase = editor.labels.openEnds.find(([start, end]) => start <= second && second <= reached(end))?.[2];
    if (phase === shown) return;
    shown = phase;
    running.replaceChildren(...(phase === undefined ? [] : [named(view.phases[phase]), "runs on as you play", stop]));
  });
  view.screen.append(running);
  return h(
    "div.bar#palette",
    { role: "group", "aria-label": "Start a phase" },
    h("small", null, "Starts here"),
    buttons,
  );
}

function tools({ commands, lists, phases }, choices, withPhase) {
  const button = (id, text) => commands.button(id, { text, once: true });
  const nudge = (id, icon) => commands.button(id, { icon, look: ".plain" });
  const choosePhase = () => {
    const choice = (phase) =>
      h("button", { onclick: () => [dialog.close(), withPhase("Relabel", phase.id)()] }, named(phases[phase.id]));
    const dialog = showDialog("Give the whole segment a phase", h("div#relabelling", null, choices.map(choice)));
  };
  return h(
    "div.bar#tools",
    null,
    h("div.stepper", null, nudge("earlier", "back"), "Move boundary", nudge("later", "forward")),
    [button("bring", "Move it here"), button("carry-on", "Continue phase to here")],
    [h("button#relabel", { onclick: choosePhase }, "Change phase…"), button("clear", "Clear")],
    button("unlabelled", "No phase from here"),
    button("mark-outside", "Outside from here"),
    h(
      "div.group#accepting",
      null,
      button("accept", "Accept segment"),
      lists.doubts && button("accept-doubt", "Accept doubt"),
    ),
  );
}
