// Shows the page that the address names.

import { Visit, link } from "./api.js";
import { fill, h, notice, redraw } from "./dom.js";
import { duration } from "./format.js";
import alerts from "./pages/alerts.js";
import board from "./pages/board.js";
import budgets from "./pages/budgets.js";
import canary from "./pages/canary.js";
import doctor from "./pages/doctor.js";
import failures from "./pages/failures.js";
import judges from "./pages/judges.js";
import overview from "./pages/overview.js";
import reports from "./pages/reports.js";
import review from "./pages/review.js";
import session from "./pages/session.js";
import sql from "./pages/sql.js";
import tasks from "./pages/tasks.js";
import trace from "./pages/trace.js";

/** @import { Child } from "./dom.js" */

const PAGES = { overview, canary, tasks, failures, review, judges, alerts, reports, budgets, doctor, sql, board };
/** These are reached from the list of tasks. */
const DETAILS = { trace, session };
const SHARE_FILTERS = ["overview", "tasks"];
/** On these a new address changes only which figures are shown, so the old ones stay until the new ones come. */
const UPDATE_IN_PLACE = ["overview", "tasks", "failures", "judges", "budgets", "doctor"];
/** @type {(page: string) => string} */
const title = (page) => (page === "sql" ? "SQL" : page[0].toUpperCase() + page.slice(1));
/** @type {Visit | undefined} */
let visit;

/**
 * @param {string} selector
 * @returns {Element}
 */
function part(selector) {
  const element = document.querySelector(selector);
  if (!element) throw new Error(`index.html has no ${selector}.`);
  return element;
}

/** @returns {Child} */
function noSuchPage() {
  return notice("There is no such page. Choose one above.");
}

/** @returns {void} */
function navigate() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s) ?? [];
  const page = path || "overview";
  const isSamePage = visit?.page === page;
  visit?.end();
  visit = new Visit(page, Object.fromEntries(new URLSearchParams(search)), isSamePage && UPDATE_IN_PLACE.includes(page) ? visit : undefined);
  const { sort, offset, by, ...filters } = visit.parameters;
  redraw(part("nav"), Object.keys(PAGES).map((name) => {
    const href = link(name, SHARE_FILTERS.includes(name) && SHARE_FILTERS.includes(page) ? filters : {});
    return h("a", { href, "aria-current": name === (page in DETAILS ? "tasks" : page) && "page" }, title(name));
  }));
  // On a phone only a few of the pages' names fit.
  const current = part("nav").querySelector("[aria-current]");
  if (current instanceof HTMLElement) part("nav").scrollLeft = current.offsetLeft - innerWidth / 3;
  document.title = `${title(page)} · tracelake`;
  const show = new Map(Object.entries({ ...PAGES, ...DETAILS })).get(page) ?? noSuchPage;
  (isSamePage ? redraw : fill)(part("main"), show(visit));
  keepScroll(visit.signal);
}

/**
 * The browser would restore the scroll before the page has loaded, when there is nothing to scroll.
 * @param {AbortSignal} signal
 * @returns {void}
 */
function keepScroll(signal) {
  /** @type {number} */
  const wanted = history.state?.top ?? 0;
  const growth = new ResizeObserver(() => {
    scrollTo(0, wanted);
    if (scrollY >= wanted - 1) growth.disconnect();
  });
  if (wanted > 0) growth.observe(part("main"));
  signal.addEventListener("abort", () => growth.disconnect());
  addEventListener("click", () => history.replaceState({ top: scrollY }, ""), { signal, capture: true });
}

/** @returns {Promise<void>} */
async function watchHealth() {
  if (!document.hidden) {
    const status = await new Visit("", {}).get("status").catch(() => null);
    const text = status ? (status.problem ?? `Lag ${duration(1000 * status.lag_seconds)}`) : "The server cannot be reached";
    const isBad = !status || status.problem != null || status.lag_seconds > 120;
    fill(part("#health"), text).classList.toggle("bad", isBad);
    if (status?.holder && !part("#holder").hasChildNodes()) fill(part("#holder"), [`${status.holder} `, h("button", { type: "submit" }, "Sign out")]);
  }
  setTimeout(watchHealth, 5000);
}

addEventListener("hashchange", navigate);
navigate();
watchHealth();
