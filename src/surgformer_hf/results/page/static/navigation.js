// @ts-check
// The commands that move the playhead and the zoom, and the bar that holds their buttons.
import { clamp, clock, h, icon, showDialog } from "./dom.js";
import { named } from "./phases.js";
import { SPEEDS } from "./player.js";

export function addNavigation(view) {
  const { commands, player, tracks, panel, lists } = view;
  const step = (seconds) => () => player.step(seconds);
  // A case opens at 0:00, so a doubt that starts there lies ahead until it has been visited.
  const visited = new Set();
  const jump = (noun, tab, stretches, direction) => () => {
    const starts = stretches().map(([start]) => start);
    const isAhead = (at) => at > player.second || (at === player.second && !at && tab && !visited.has(noun));
    const start = direction > 0 ? starts.find(isAhead) : starts.findLast((at) => at < player.second);
    if (tab) panel.show(tab);
    if (start !== undefined) player.seek(start);
    else view.say(`No ${direction > 0 ? "later" : "earlier"} ${noun}`);
    if (start === 0) visited.add(noun);
  };
  player.addEventListener("time", () => player.second && visited.clear());
  const jumps = (noun, tab, stretches, next, previous) => ({
    [`next-${noun}`]: [next, `Next ${noun}`, jump(noun, tab, stretches, 1)],
    [`previous-${noun}`]: [previous, `Previous ${noun}`, jump(noun, tab, stretches, -1)],
  });
  const changeSpeed = (by) => () =>
    player.setSpeed(SPEEDS[clamp(SPEEDS.indexOf(player.speed) + by, 0, SPEEDS.length - 1)]);

  const moves = {
    play: ["Space", "Play or pause", () => player.toggle()],
    faster: ["]", "Faster, up to 16×", changeSpeed(1)],
    slower: ["[", "Slower", changeSpeed(-1)],
    forward: ["ArrowRight", "Forward 1 s", step(1)],
    back: ["ArrowLeft", "Back 1 s", step(-1)],
    "far-forward": ["Shift+ArrowRight", "Forward 10 s", step(10)],
    "far-back": ["Shift+ArrowLeft", "Back 10 s", step(-10)],
    ...jumps("boundary", null, () => view.segments, "ArrowDown", "ArrowUp"),
    ...(lists.doubts && jumps("doubt", "Doubts", () => view.openDoubts, "D", "Shift+D")),
    ...(lists.differences && jumps("difference", "Differences", () => view.differences, "F", "Shift+F")),
    start: ["Home", "To the start", () => player.seek(0)],
    end: ["End", "To the end", () => player.seek(player.seconds)],
    "go-to": ["G", "Go to a time", () => askForTime(player)],
  };
  const zooms = {
    "zoom-in": ["+ =", "Zoom in", () => tracks.zoom(3)],
    "zoom-out": ["- Shift+Z", "Zoom out", () => tracks.zoom(1 / 3)],
    "zoom-whole": ["Z", "Show the whole case", () => tracks.zoom(0)],
  };
  commands.add("Move", moves, "timeline outside");
  commands.add("Look", zooms, "timeline outside");
  commands.add("Look", { keys: ["?", "List the keys", () => commands.showKeys()] });

  const button = (id, name) => commands.button(id, { icon: name, look: ".plain" });
  const play = commands.button("play", { icon: "play", look: ".primary" });
  // The browser's own menus keep the keyboard after Esc, so there are none here.
  const speed = h("span#speed", { title: "Speed" }, "1×");
  player.addEventListener("state", () => {
    play.replaceChildren(icon(player.playing ? "pause" : "play"));
    speed.textContent = `${player.speed}×`;
  });
  const stepper = (noun, text) =>
    h("div.stepper", null, button(`previous-${noun}`, "back"), text, button(`next-${noun}`, "forward"));
  return h(
    "div.bar#transport",
    null,
    h(
      "div.group",
      null,
      [button("previous-boundary", "previous"), button("far-back", "farBack"), button("back", "back"), play],
      [button("forward", "forward"), button("far-forward", "farForward"), button("next-boundary", "next")],
    ),
    h("div.stepper", null, button("slower", "minus"), speed, button("faster", "plus")),
    position(view),
    lists.doubts && stepper("doubt", "Doubt"),
    lists.differences && stepper("difference", "Difference"),
    h("div.group", null, button("zoom-out", "zoomOut"), button("zoom-in", "zoomIn"), button("zoom-whole", "whole")),
  );
}

function position(view) {
  const { player } = view;
  const element = h("div#now");
  const time = view.commands.button("go-to", { text: " ", look: ".plain" });
  let shown;
  player.addEventListener("time", () => {
    const phase = view.phases[view.segment?.[2] ?? -1];
    if (shown === `${player.second} ${player.seconds} ${phase.id}`) return;
    shown = `${player.second} ${player.seconds} ${phase.id}`;
    time.replaceChildren(h("b", null, clock(player.second)), ` / ${clock(player.seconds)} `);
    element.replaceChild(named(phase), element.lastChild);
  });
  element.append(time, "");
  return element;
}

function askForTime(player) {
  const pattern = String.raw`\s*\d+(:[0-5]?\d){0,2}\s*`;
  const input = h("input", { required: true, pattern, placeholder: "h:mm:ss, m:ss or seconds", "aria-label": "Time" });
  const onsubmit = (event) => {
    event.preventDefault();
    player.seek(input.value.split(":").reduce((seconds, part) => 60 * seconds + Number(part), 0));
    dialog.close();
  };
  const dialog = showDialog("Go to a time", h("form.bar", { onsubmit }, input, h("button.primary", null, "Go")));
  input.focus();
}
