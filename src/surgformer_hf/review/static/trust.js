// Whether the labels are safe: the state of saving, conflicts, other people's files, and earlier versions.
import { clock, h, icon, showDialog } from "../../results/page/static/dom.js";
import { ask, downloadTable } from "./requests.js";

const STATES = { saved: "Saved", saving: "Saving…", failed: "Not saved", conflict: "Not saved" };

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
  const takeOver = async ({ revision }) => {
    const { kept } = await ask(`${address}/take-over`, "POST", { revision });
    if (kept) view.say(`The earlier file is kept as ${kept}`);
    return ask(`${address}/labels`);
  };
  const load = (stored) => {
    editor.show(stored);
    saver.resume(stored.revision, false);
    showHold();
    showState();
  };
  const loadTheirs = async () => {
    const stored = await ask(`${address}/labels`);
    editor.remember(editor.labels.toJSON(), "Loading the other labels");
    load(stored);
  };
  const keepMine = async () => {
    let stored = await ask(`${address}/labels`);
    if (stored.hold && !stored.canTakeOver) throw new Error(stored.hold);
    if (stored.hold) stored = await takeOver(stored);
    editor.stored = stored;
    saver.resume(stored.revision, true);
    showHold();
  };

  function showHold() {
    const { hold, note, canTakeOver } = editor.stored;
    const edit = canTakeOver && button("Edit these labels", async () => load(await takeOver(editor.stored)));
    view.banner("hold", "note", ...(hold || note ? [h("span", null, hold ?? note), edit || ""] : []));
  }

  function showState() {
    const isUntouched =
      saver.state === "saved" && (editor.stored.hold || !(editor.isEdited || editor.stored.spans.length));
    status.dataset.state = saver.state;
    status.replaceChildren(...(isUntouched ? [] : [saver.state === "saved" ? icon("check") : "", STATES[saver.state]]));
    const content = {
      failed: [h("span", null, `Not saved. ${saver.problem} This browser keeps your changes and tries again.`)],
      conflict: [
        h("span", null, "Not saved: these labels were changed in another tab or on disk. Neither set is lost."),
        button("Load the other labels", loadTheirs),
        button("Save mine over them", keepMine),
      ],
    }[saver.state];
    view.banner("unsaved", "error", ...(content ? [...content, button("Download mine", download)] : []));
  }

  editor.addEventListener("held", () => {
    view.say("These labels cannot be edited yet: see the note above");
    document.querySelector("#hold button")?.focus();
  });
  saver.addEventListener("change", showState);
  showHold();
  showState();
  return status;
}

export async function showVersions(view, editor, address) {
  const restore = async ({ number }, time) => {
    dialog.close();
    try {
      editor.apply(editor.parse(await ask(`${address}/versions/${number}`)), `Restored the version of ${time}`);
    } catch (error) {
      view.say(error.message);
    }
  };
  const row = (version) => {
    const time = new Date(1000 * version.saved).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
    const progress = version.checked ? "marked as checked" : `${clock(version.checkedSeconds)} checked`;
    const text = h("span.text", null, time, h("small", null, `Version ${version.number} · ${progress}`));
    return h("button.row", { onclick: () => restore(version, time) }, text, h("span.action", null, "Restore"));
  };
  const rows = (await ask(`${address}/versions`)).map(row);
  const dialog = showDialog(
    "Earlier versions",
    h("div.list#versions", { "data-empty": "Nothing is saved yet." }, rows),
  );
}
