// Shows the page that the address names.

import { Visit, link } from "./api.js";
import { fill, h, notice } from "./dom.js";
import { duration } from "./format.js";
import alerts from "./pages/alerts.js";
import budgets from "./pages/budgets.js";
import canary from "./pages/canary.js";
import doctor from "./pages/doctor.js";
import overview from "./pages/overview.js";
import reports from "./pages/reports.js";
import review from "./pages/review.js";
import sql from "./pages/sql.js";
import tasks from "./pages/tasks.js";
import trace from "./pages/trace.js";

const PAGES = { overview, canary, tasks, review, alerts, reports, budgets, doctor, sql };
const SHARE_FILTERS = ["overview", "tasks"];
const title = (page) => (page === "sql" ? "SQL" : page[0].toUpperCase() + page.slice(1));
let visit;

function navigate() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const page = path || "overview";
  visit?.end();
  visit = new Visit(page, Object.fromEntries(new URLSearchParams(search)));
  const { sort, offset, by, ...filters } = visit.parameters;
  fill(document.querySelector("nav"), Object.keys(PAGES).map((name) => {
    const href = link(name, SHARE_FILTERS.includes(name) && SHARE_FILTERS.includes(page) ? filters : {});
    return h("a", { href, "aria-current": name === (page === "trace" ? "tasks" : page) && "page" }, title(name));
  }));
  document.title = `${title(page)} · tracelake`;
  const show = new Map(Object.entries({ ...PAGES, trace })).get(page) ?? (() => notice("There is no such page. Choose one above."));
  fill(document.querySelector("main"), show(visit));
}

async function watchHealth() {
  const status = document.hidden ? undefined : await new Visit().get("status").catch(() => null);
  if (status !== undefined) {
    const problem = status ? status.problem : "The server cannot be reached";
    const element = fill(document.querySelector("#health"), problem ?? `Lag ${duration(1000 * status.lag_seconds)}`);
    element.classList.toggle("bad", problem != null || status.lag_seconds > 120);
  }
  setTimeout(watchHealth, 5000);
}

addEventListener("hashchange", navigate);
navigate();
watchHealth();
