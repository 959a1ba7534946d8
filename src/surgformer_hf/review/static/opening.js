// @ts-check
// The wait before a case shows: its recording is read through and, if it is new, the project's model looks at it.
import { h, percent } from "../../results/page/static/dom.js";
import { ask, pause } from "./requests.js";

const POLL_MILLISECONDS = 400;

/** Resolves to all that the case screen opens with. */
export async function fetchCase(address) {
  showWaiting("Reading the recording…", h("p", null, "A long one takes a moment, the first time."));
  const data = await ask(`${address}/`);
  if (!data.canBePredicted) return data;
  const failure = await predict(address);
  const predicted = await ask(`${address}/`);
  if (failure) predicted.notes.push(`The model could not look at this case. ${failure}`);
  return predicted;
}

/** Resolves to why it failed, if it did. A person who will not wait leaves it to go on in the background. */
async function predict(address) {
  let isAwaited = true;
  const skip = () => {
    isAwaited = false;
  };
  const [bar, share] = [h("progress", { max: 1 }), h("small")];
  const why = h("p", null, "With its prediction, you will be asked about half as many questions.");
  showWaiting("The model is looking at this case", why, bar, share, h("button", { onclick: skip }, "Start without it"));
  await ask(`${address}/prediction`, "POST");
  while (isAwaited) {
    const job = (await ask("loop")).predict;
    if (!["waiting", "running"].includes(job?.state)) {
      return job?.error ?? job?.lines.find(([kind]) => kind === "failed")?.[1];
    }
    if (job.share) [bar.value, share.textContent] = [job.share, percent(job.share)];
    await pause(POLL_MILLISECONDS);
  }
}

function showWaiting(title, ...content) {
  const back = h("a", { href: "./" }, "Back to the cases");
  document.body.replaceChildren(h("div.card#opening", { role: "status" }, h("h1", null, title), content, back));
}
