// Whether the labels are safe: the state of saving, conflicts, other people's files, and earlier versions.
import { clock, counted, h, icon, showDialog } from "../../results/page/static/dom.js";
import { Painter } from "../../results/page/static/painting.js";
import { ask, downloadTable } from "./requests.js";

const STATES = {
  saved: "Saved",
  saving: "Saving…",
  failed: "Not saved",
  conflict: "Not saved",
  outdated: "Changed elsewhere",
};
const CHANGED = "These labels were changed in another tab or on disk.";
const WATCH_MILLISECONDS = 3000;

/** Lifts the hold on the server's labels, and returns them as they then are. */
async function takeOver(view, address, { revision }, choice = {}) {
  const { kept } = await ask(`${address}/take-over`, "POST", { revision, ...choice });
  if (kept) view.say(`The earlier file is kept as ${kept}`);
  return ask(`${address}/labels`);
}

/** What is on screen is first made safe as a version, and Undo brings it back too. */
async function loadStored(view, editor, stored) {
  await Promise.all([view.measured, editor.saver.putAside()]);
  if (editor.isEdited) editor.remember(editor.labels.toJSON(), "Loading the other labels");
  editor.saver.resume(stored.revision);
  editor.show(stored);
}

/** Returns the element that shows the state. */
export function watchSaving(view, editor, address) {
  const { saver } = editor;
  const status = h("span#saving", { role: "status" });
  const attempt = (work) => () => work().catch((error) => view.say(error.message));
  const button = (text, work) => h("button", { onclick: attempt(work) }, text);

  const download = async () => {
    const name = `${view.data.name.split("/").pop()}.csv`;
    downloadTable(name, [["start", "end", "phase", "source"], ...editor.labels.toJSON().spans]);
  };
  const load = (stored) => loadStored(view, editor, stored);
  const loadTheirs = async () => load(await ask(`${address}/labels`));
  const keepMine = async () => {
    let stored = await ask(`${address}/labels`);
    if (stored.hold) stored = await takeOver(view, address, stored, { afresh: !stored.canTakeOver });
    editor.stored = stored;
    saver.resume(stored.revision);
    editor.replace(editor.labels, "Saved over the other labels");
  };
  const watch = async () => {
    const newer = !document.hidden && (await saver.findNewer(editor.stored.hold));
    if (newer && !editor.isEdited) await load(newer);
  };

  let shownFor = null;
  function showHold() {
    if (shownFor === editor.stored) return;
    shownFor = editor.stored;
    const { hold, note, canTakeOver, isForAnother } = editor.stored;
    const taking = (choice) => async () => load(await takeOver(view, address, editor.stored, choice));
    const choices = [
      canTakeOver && button("Edit these labels", taking({})),
      isForAnother && button("Start afresh", taking({ afresh: true })),
    ];
    view.banner("hold", "note", ...(hold || note ? [h("span", null, hold ?? note), ...choices] : []));
    showState();
  }

  function showState() {
    const isUntouched =
      saver.state === "saved" && (editor.stored.hold || !(editor.isEdited || editor.stored.spans.length));
    status.dataset.state = saver.state;
    status.replaceChildren(...(isUntouched ? [] : [saver.state === "saved" ? icon("check") : "", STATES[saver.state]]));
    const choices = [button("Load the other labels", loadTheirs), button("Save mine over them", keepMine)];
    const kept = "Whichever you choose, the other set is kept.";
    const content = {
      failed: [h("span", null, `Not saved. ${saver.problem} This browser keeps your changes and tries again.`)],
      conflict: [h("span", null, `Not saved. ${saver.problem || CHANGED} ${kept}`), ...choices],
      outdated: [h("span", null, `${CHANGED} ${kept}`), ...choices],
    }[saver.state];
    view.banner("unsaved", "error", ...(content ? [...content, button("Download mine", download)] : []));
  }

  editor.addEventListener("held", () => {
    view.say("These labels cannot be edited yet: see the note above");
    document.querySelector("#hold button")?.focus();
  });
  saver.addEventListener("change", showState);
  editor.addEventListener("edit", showHold);
  const watchQuietly = () => watch().catch(() => {}); // A save says so if the app does not answer.
  setInterval(watchQuietly, WATCH_MILLISECONDS);
  addEventListener("focus", watchQuietly);
  showHold();
  return status;
}

export async function showVersions(view, editor, address) {
  const [versions] = await Promise.all([ask(`${address}/versions`), view.measured]);
  const restore = async (version, time) => {
    const unknown = editor.unknownPhase(version);
    if (unknown) throw new Error(`That version has the phase “${unknown}”, which the app was not started with`);
    if (!editor.stored.hold) return editor.apply(editor.parse(version), `Restored the version of ${time}`);
    return loadStored(view, editor, await takeOver(view, address, editor.stored, { version: version.number }));
  };
  const row = (version) => {
    const time = new Date(1000 * version.saved).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
    const onclick = () => [dialog.close(), restore(version, time).catch((error) => view.say(error.message))];
    const remark = h("small", null, `${time} · ${progressOf(version)}`);
    const text = h("span.text", null, h("span", null, version.action || `Version ${version.number}`), remark);
    return h("button.row", { onclick }, text, versionRibbon(view, editor, version), h("span.action", null, "Restore"));
  };
  const list = h("div.list#versions", { "data-empty": "Nothing is saved yet." }, versions.map(row));
  const dialog = showDialog("Earlier versions", list);
}

function progressOf({ spans, checked, guided, isForAnother }) {
  const secondsOf = (some) => some.reduce((sum, [start, end]) => sum + end - start, 0);
  if (isForAnother) return "made for another recording";
  if (checked) return "marked as checked";
  if (guided) return counted(secondsOf(spans.filter(([, , , source]) => source === "seen")), "answer");
  return `${clock(secondsOf(spans.filter(([, , phase]) => phase)))} labelled`;
}

function versionRibbon({ phases, player }, editor, { spans }) {
  const canvas = h("canvas");
  const painter = new Painter(canvas, 0, player.seconds, 200, 18);
  for (const span of spans.filter(([, , phase]) => phase)) {
    painter.bands([span], phases[editor.labels.names.indexOf(span[2])].colour);
  }
  return canvas;
}
