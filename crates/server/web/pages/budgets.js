import { link, traceLink } from "../api.js";
import { badge, card, h, notice, table, tone } from "../dom.js";
import { count, percent, time, usd } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Pool } from "../types.js" */

const FIRST_POOLS = 15;
/** The server gives no more of one budget. */
const MOST_POOLS = 100;
const EXAMPLE = '[[budget]]\nname = "per-user"\nper = "user"\nusd = 20\nwindow = "24h"';

/**
 * @param {Pool} pool
 * @returns {string}
 */
function tasksOf({ per, subject, since }) {
  if (per === "task" || per === "subagent") return traceLink(per === "task" ? subject : subject.slice(0, subject.lastIndexOf("/")));
  const column = ["user", "session"].includes(per) ? `${per}_id` : per;
  return link("tasks", { since: since ?? "", ...(per !== "lake" && { [column]: subject }), sort: "-cost_usd" });
}

/**
 * @param {Visit} visit
 * @param {[name: string, pools: Pool[]]} budget
 * @returns {HTMLElement}
 */
function budget(visit, [name, pools]) {
  const shown = visit.parameters.all === name ? pools : pools.slice(0, FIRST_POOLS);
  const rest = shown.length < pools.length && h("a", { href: visit.link({ all: name }) }, "Show the rest");
  const cut = (rest || pools.length === MOST_POOLS) && h("p.quiet", `The fullest ${shown.length} of ${pools.length}${pools.length === MOST_POOLS ? " or more" : ""}. `, rest);
  const [{ per, unit, limit, since }] = pools;
  const amount = unit === "usd" ? usd : count;
  return h(".card", h(".row", h("h2", name), h("span.quiet", `${amount(limit)}${unit === "usd" ? "" : " tokens"} for each ${per.replace("_", " ")}`, since && `, since ${time(since)}`)), table([
    [per[0].toUpperCase() + per.slice(1).replace("_", " "), (pool) => h("a", { href: tasksOf(pool) }, pool.subject)],
    ["Advice", (pool) => badge(pool.level)],
    ["Used", (pool) => h(".row", h(".meter", h(`.${tone(pool.level)}`, { style: `width: ${Math.min(100, 100 * pool.used)}%` })), percent(pool.used)), "plain"],
    ["Spent", (pool) => `${pool.uncounted ? "≥ " : ""}${amount(pool.spent)}`, "number"],
    ["Remaining", (pool) => amount(pool.remaining), "number"],
    ["Most of it on", ({ spent_on: [top] }) => top && [top.agent, top.task_type].filter(Boolean).join(" · ")],
  ], shown, "stacked"), cut);
}

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function budgets(visit) {
  /** @type {() => HTMLElement} */
  const empty = () => card(null, notice(h("p", "No budget is set, or nothing has been spent against one. Add one to the configuration:"), h("pre", EXAMPLE)));
  return visit.live(() => visit.get("budgets"), (pools) => (pools.length ? [...Map.groupBy(pools, (pool) => pool.budget)].map((own) => budget(visit, own)) : empty()), 5);
}
