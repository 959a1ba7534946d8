// @ts-check
// Marking a case as checked, with a question first wherever that would save something that the person may not mean.
import { clock, h, showDialog } from "../../results/page/static/dom.js";
import { UNLABELLED } from "../../results/page/static/phases.js";

const CONFIRM_BELOW_ACCURACY = 0.9;
const NEGLIGIBLE_SECONDS = 5;

export async function toggleChecked(view, editor) {
  editor.sendWatched();
  await editor.saver.settled();
  const { isChecked, blank, segments, answers, advice } = editor.labels;
  if (isChecked) return editor.edit("Unmark");
  const mark = () => editor.edit("MarkChecked");
  const last = segments.findLast(([, , phase]) => phase !== UNLABELLED);
  if (!last || editor.stored.hold || advice?.whyUnfinished) return mark(); // The refusal says why.

  if (answers.length && advice.expectedAccuracy < CONFIRM_BELOW_ACCURACY) {
    const share = `${Math.floor(100 * advice.expectedAccuracy)}%`;
    const text = `Only about ${share} of this case is expected to be right so far, and a model would learn all of it.`;
    return askFirst("Finish early?", text, "Keep answering", { "Mark as checked anyway": mark });
  }
  const blankSeconds = blank.reduce((sum, [start, end]) => sum + end - start, 0);
  if (blankSeconds <= NEGLIGIBLE_SECONDS) return mark();
  const places = blank.slice(0, 3).map(([start, end]) => `${clock(start)} – ${clock(end)}`);
  const text = `Nobody has given a phase for ${places.join(", ")}${blank.length > 3 ? " and more" : ""}.`;
  const carryOn = async () => {
    await editor.edit("ContinueHere", { second: view.player.seconds - 1 });
    await toggleChecked(view, editor);
  };
  const [start, end] = blank.at(-1);
  const canCarryOn = start === last[1] && end === view.player.seconds && last[3] > 0;
  return askFirst("Is the case finished?", text, "Keep labelling", {
    ...(canCarryOn && { [`${view.phases[last[2]].name} goes on to the end`]: carryOn }),
    "That time has no phase": mark,
  });
}

function askFirst(title, text, stay, choices) {
  const keepOn = h("button.primary", { onclick: () => dialog.close() }, stay);
  const others = Object.entries(choices).map(([label, work]) => {
    return h("button", { onclick: () => [dialog.close(), work()] }, label);
  });
  const dialog = showDialog(title, h("p.prose", null, text), h("div.bar", null, keepOn, others));
  keepOn.focus();
}
