import { link, traceLink } from "../api.js";
import { badge, card, h, notice, table, tone } from "../dom.js";
import { count, percent, time, usd } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Pool } from "../types.js" */

const EXAMPLE = '[[budget]]\nname = "per-user"\nper = "user"\nusd = 20\nwindow = "24h"';

/**
 * @param {Pool} pool
 * @returns {string}
 */
function tasksOf({ per, subject, since }) {
  if (per === "task" || per === "subagent") return traceLink(per === "task" ? subject : subject.slice(0, subject.lastIndexOf("/")));
  return link("tasks", { since, [per === "user" ? "user_id" : per]: subject, sort: "-cost_usd" });
}

/**
 * @param {[name: string, pools: Pool[]]} budget
 * @returns {HTMLElement}
 */
function budget([name, pools]) {
  const [{ per, unit, limit, since }] = pools;
  const amount = unit === "usd" ? usd : count;
  return h(".card", h(".row", h("h2", name), h("span.quiet", `${amount(limit)}${unit === "usd" ? "" : " tokens"} for each ${per.replace("_", " ")}`, since && `, since ${time(since)}`)), table([
    [per[0].toUpperCase() + per.slice(1).replace("_", " "), (pool) => h("a", { href: tasksOf(pool) }, pool.subject)],
    ["Advice", (pool) => badge(pool.level)],
    ["Used", (pool) => h(".row", h(".meter", h(`.${tone(pool.level)}`, { style: `width: ${Math.min(100, 100 * pool.used)}%` })), percent(pool.used)), "plain"],
    ["Spent", (pool) => `${pool.uncounted ? "≥ " : ""}${amount(pool.spent)}`, "number"],
    ["Remaining", (pool) => amount(pool.remaining), "number"],
    ["Most of it on", ({ spent_on: [top] }) => top && [top.agent, top.task_type].filter(Boolean).join(" · ")],
  ], pools.slice(0, 15)));
}

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function budgets(visit) {
  /** @type {() => HTMLElement} */
  const empty = () => card(null, notice(h("p", "No budget is set, or nothing has been spent against one. Add one to the configuration:"), h("pre", EXAMPLE)));
  return visit.live(() => visit.get("budgets"), (pools) => (pools.length ? [...Map.groupBy(pools, (pool) => pool.budget)].map(budget) : empty()), 5);
}
