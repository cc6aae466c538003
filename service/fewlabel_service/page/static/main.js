// Starts the page, keeps its header current and shows the view that the address names.

import { failure, fill, h, notice, number, sleep } from "./dom.js";
import { outbox } from "./labeling/outbox.js";
import { project } from "./project.js";
import { watchSaving } from "./labeling/saving.js";
import { taskChoice } from "./tasks.js";
import { classesView } from "./views/classes.js";
import { gridView } from "./views/grid.js";
import { labelView } from "./views/label.js";
import { overviewView } from "./views/overview.js";
import { predictView } from "./views/predict.js";
import { reviewView } from "./views/review.js";
import { searchView } from "./views/search.js";

const POLL_SECONDS = 2;
/** A view's signal aborts when another is shown. @type {Record<string, [string, View]>} */
const VIEWS = {
  label: ["Label", labelView],
  grid: ["Grid", gridView],
  search: ["Search", searchView],
  review: ["Review", reviewView],
  classes: ["Classes", classesView],
  overview: ["Overview", overviewView],
  predict: ["Try it", predictView],
};

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
let shown = new AbortController();

function showView() {
  const offered = project.id ? Object.keys(VIEWS) : ["predict"];
  const [, asked, query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  const name = offered.includes(asked) ? asked : offered[0];
  const link = (/** @type {string} */ each) =>
    h(
      "a",
      { href: `#/${each}`, id: `to-${each}`, "aria-current": each === name && "page" },
      VIEWS[each][0],
    );
  fill(part("views"), offered.map(link));
  drawHeader();
  shown.abort();
  shown = new AbortController();
  const root = h("div");
  fill(part("view"), root);
  scrollTo(0, 0);
  document.title = `${VIEWS[name][0]} · fewlabel`;
  VIEWS[name][1](root, new URLSearchParams(query), shown.signal);
}

function drawHeader() {
  const { labeled, items, disputed, model_version, refit_pending } = project.status;
  fill(part("version"), `Model ${model_version}`).hidden = false;
  part("version").classList.toggle("busy", refit_pending);
  if (!project.id) return;
  fill(part("progress"), h("b", null, number(labeled)), ` of ${number(items)} labeled`);
  fill(part("annotator"), project.annotator).hidden = false;
  part("to-review").dataset.count = String(disputed || "");
}

async function start() {
  try {
    await project.connect();
  } catch (error) {
    const first = h("a.button.primary", { href: "/" }, "Open the first task");
    if (error.status === 404) return fill(part("view"), notice("No such task", error.message, first));
    fill(part("view"), failure(error));
    return setTimeout(start, 1000 * POLL_SECONDS);
  }
  taskChoice(/** @type {HTMLSelectElement} */ (part("task")));
  watchSaving(part("saving"), part("trouble"));
  outbox.resume();
  if (project.id && !project.annotator) await project.askName();
  part("annotator").addEventListener("click", async () => (await project.askName()) && showView());
  project.addEventListener("change", drawHeader);
  addEventListener("hashchange", showView);
  addEventListener("pageshow", (event) => event.persisted && showView()); // Its leases are gone.
  showView();
  for (;;) {
    await sleep(POLL_SECONDS);
    if (!document.hidden) await project.refresh();
  }
}

start();
