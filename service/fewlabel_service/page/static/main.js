// Starts the page, keeps its header current and shows the view that the address names.

import { failure, fill, h, notice, number, sleep } from "./dom.js";
import { outbox } from "./labeling/outbox.js";
import { project } from "./project.js";
import { watchSaving } from "./labeling/saving.js";
import { taskChoice } from "./tasks.js";
import { classesView } from "./views/classes.js";
import { filesView, welcomeView } from "./views/files.js";
import { gridView } from "./views/grid.js";
import { labelView } from "./views/label.js";
import { overviewView } from "./views/overview.js";
import { predictView } from "./views/predict.js";
import { reviewView } from "./views/review.js";
import { lastSearch, searchView } from "./views/search.js";
import { versionsView } from "./views/versions.js";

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
  versions: ["Versions", versionsView],
  files: ["Files", filesView],
};

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
let shown = new AbortController();

/** Search is come back to as it was left. */
const addressOf = (/** @type {string} */ view) =>
  (view === "search" && lastSearch()) || `#/${view}`;

function showView() {
  const offered = project.id ? Object.keys(VIEWS) : ["predict"];
  const [, asked, query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  const name = offered.includes(asked) ? asked : offered[0];
  const link = (/** @type {string} */ each) =>
    h(
      "a",
      { href: addressOf(each), id: `to-${each}`, "aria-current": each === name && "page" },
      VIEWS[each][0],
    );
  fill(part("views"), offered.map(link));
  part(`to-${name}`).scrollIntoView({ block: "nearest", inline: "center" });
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
    const first = h("a.button.primary", { href: "./" }, "Open the first task");
    if (error.status === 404)
      return fill(part("view"), notice("No such task", error.message, first));
    fill(part("view"), failure(error));
    return setTimeout(start, 1000 * POLL_SECONDS);
  }
  watchSaving(part("saving"), part("trouble"));
  if (project.status.model_version) await startLabeling();
  else welcomeView(part("view"), new URLSearchParams(), shown.signal);
  for (;;) {
    await sleep(POLL_SECONDS);
    if (!document.hidden) await project.refresh();
  }
}

async function startLabeling() {
  taskChoice(/** @type {HTMLSelectElement} */ (part("task")));
  outbox.resume();
  if (project.id && !project.annotator) await project.askName();
  part("annotator").addEventListener("click", async () => (await project.askName()) && showView());
  project.addEventListener("change", drawHeader);
  addEventListener("hashchange", showView);
  addEventListener("pageshow", (event) => event.persisted && showView()); // Its leases are gone.
  showView();
}

start();
