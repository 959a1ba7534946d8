// @ts-check
// The app's one page shows the archive or, with ?case=ID, a case or, with ?study, the study.
import { h } from "../../results/page/static/dom.js";

const query = new URLSearchParams(location.search);
const [id, isStudy] = [query.get("case"), query.has("study")];
// A page that the Back button brings out of the browser's memory would show labels as they once were.
addEventListener("pageshow", (event) => event.persisted && location.reload());
try {
  if (id) {
    const address = `cases/${encodeURIComponent(id)}`;
    await (await import("./case-screen.js")).showCase(id, address);
  } else if (isStudy) {
    await (await import("./study-screen.js")).showStudy();
  } else {
    await (await import("./archive-screen.js")).showArchive();
  }
} catch (error) {
  const back = (id || isStudy) && h("a", { href: "./" }, "Back to the cases");
  const title = h("h1", null, `${id ? "This case" : isStudy ? "The study" : "The archive"} cannot be opened`);
  document.body.replaceChildren(h("div.card.failure", { role: "alert" }, title, h("p", null, error.message), back));
}
