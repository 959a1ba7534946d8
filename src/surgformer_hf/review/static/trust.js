// @ts-check
// Whether the labels are safe and count: the state of saving, conflicts, problems, other people's files, and versions.
import { h, icon, showDialog } from "../../results/page/static/dom.js";
import { Painter } from "../../results/page/static/painting.js";
import { ask } from "./requests.js";

const STATES = {
  saved: "Saved",
  saving: "Saving…",
  failed: "Not saved",
  conflict: "Not saved",
  outdated: "Changed elsewhere",
};
const CHANGED = "These labels were changed in another tab or on disk.";
const WATCH_MILLISECONDS = 3000;

const actionButton = (view, text, work) =>
  h("button", { onclick: () => work().catch((error) => view.say(error.message)) }, text);

/** Lifts the hold on the labels on disk, and returns them as they then are. */
async function takeOver(view, address, { revision }, choice = {}) {
  const onDisk = await ask(`${address}/take-over`, "POST", { revision, ...choice });
  if (onDisk.kept) view.say(`The earlier file is kept as ${onDisk.kept}`);
  return onDisk;
}

/** Returns the element that shows the state. */
export function watchSaving(view, editor, address) {
  const { saver } = editor;
  const status = h("span#saving", { role: "status" });
  const button = (text, work) => actionButton(view, text, work);

  const download = async () => {
    const href = URL.createObjectURL(new Blob(["\ufeff", editor.labels.table], { type: "text/csv" }));
    h("a", { href, download: `${view.data.name.split("/").pop()}.csv` }).click();
  };
  const loadTheirs = () => editor.load(() => ask(`${address}/labels`));
  const keepMine = async () => {
    let onDisk = await ask(`${address}/labels`);
    const { stored } = onDisk;
    if (stored.hold) onDisk = await takeOver(view, address, stored, { afresh: !stored.canTakeOver });
    saver.resume(onDisk);
    await editor.replace("Saved over the other labels");
  };
  const watch = async () => {
    if (!document.hidden && (await saver.isOutdated(editor.stored)) && !editor.isEdited) await loadTheirs();
  };

  function showState() {
    const isUntouched = saver.state === "saved" && !editor.isEdited && (editor.stored.hold || !editor.stored.revision);
    status.dataset.state = saver.state;
    status.replaceChildren(...(isUntouched ? [] : [saver.state === "saved" ? icon("check") : "", STATES[saver.state]]));
    const choices = [button("Load the other labels", loadTheirs), button("Save mine over them", keepMine)];
    const kept = "Whichever you choose, the other set is kept.";
    const content = {
      failed: [h("span", null, `Not saved. ${saver.cause} This browser keeps your changes and tries again.`)],
      conflict: [h("span", null, `Not saved. ${saver.cause || CHANGED} ${kept}`), ...choices],
      outdated: [h("span", null, `${CHANGED} ${kept}`), ...choices],
    }[saver.state];
    view.banner("unsaved", "error", ...(content ? [...content, button("Download mine", download)] : []));
  }

  saver.addEventListener("change", showState);
  const watchQuietly = () => watch().catch(() => {}); // A save says so if the app does not answer.
  setInterval(watchQuietly, WATCH_MILLISECONDS);
  addEventListener("focus", watchQuietly);
  showState();
  return status;
}

/** Keeps banners up for all that a person must settle about the labels on disk. */
export function watchStored(view, editor, address) {
  const button = (text, fetch) => actionButton(view, text, () => editor.load(fetch));
  const takingOver = (choice) => () => takeOver(view, address, editor.stored, choice);
  const confirming = (body) => () => ask(`${address}/confirm`, "POST", body);
  const chooseStray = () => {
    const list = h("div#strays", { onclick: () => dialog.close() });
    list.append(...editor.stored.strays.map((attach) => button(attach, confirming({ attach }))));
    const dialog = showDialog("Which labels are this recording's?", list);
  };
  const banner = (id, kind, text, ...buttons) =>
    view.banner(id, kind, ...(text ? [h("span", null, text), ...buttons] : []));

  let shown = null;
  function show() {
    const { hold, note, problem, isProblem, canConfirm, canTakeOver, isForAnother, strays } = editor.stored;
    const hasUnconfirmed = editor.labels.unconfirmed.length > 0;
    const state = JSON.stringify([hold, note, problem, canTakeOver, strays, hasUnconfirmed]);
    if (state === shown) return;
    shown = state;
    const confirm = canConfirm && button("Confirm", confirming({}));
    const afresh = isForAnother && button("Start afresh", takingOver({ afresh: true }));
    banner("problem", isProblem ? "error" : "note", problem, confirm, afresh);
    const saysMore = canTakeOver || !isProblem;
    banner("hold", "note", saysMore && (hold ?? note), canTakeOver && button("Edit these labels", takingOver({})));
    const attach = h("button", { onclick: chooseStray }, "Attach them…");
    banner("attach", "note", strays.length && "Some labels fit no recording. Are they this one's?", attach);
    const earlier = "A striped part was saved earlier, though nobody may have seen it. It counts once you confirm it.";
    banner("unconfirmed", "note", hasUnconfirmed && earlier);
  }

  editor.addEventListener("change", show);
  editor.addEventListener("held", () => {
    view.say("These labels cannot be edited yet: see the note above");
    document.getElementById("hold")?.querySelector("button")?.focus();
  });
}

export async function showVersions(view, editor, address) {
  const restore = async ({ unknownPhase, labelling, number }, time) => {
    if (unknownPhase) throw new Error(`That version has the phase “${unknownPhase}”, which is not among today's`);
    if (editor.stored.hold) await editor.load(() => takeOver(view, address, editor.stored, { version: number }));
    else await editor.replace(`Restored the version of ${time}`, labelling);
  };
  const row = (version) => {
    const time = new Date(1000 * version.saved).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
    const onclick = () => [dialog.close(), restore(version, time).catch((error) => view.say(error.message))];
    const remark = h("small", null, `${time} · ${version.progress}`);
    const text = h("span.text", null, h("span", null, version.action || `Version ${version.number}`), remark);
    const ribbon = h("canvas");
    new Painter(ribbon, 0, view.player.seconds, 200, 18).fill(version.runs, view.phases);
    return h("button.row", { onclick }, text, ribbon, h("span.action", null, "Restore"));
  };
  await editor.saver.settled();
  const versions = await ask(`${address}/versions`);
  const list = h("div.list#versions", { "data-empty": "Nothing is saved yet." }, versions.map(row));
  const dialog = showDialog("Earlier versions", list);
}
