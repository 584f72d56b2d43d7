import { link, traceLink } from "../api.js";
import { badge, card, cutNote, h, notice, table, tone } from "../dom.js";
import { count, percent, time, usd } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Limit, Pool } from "../types.js" */

const FIRST_POOLS = 15;
/** The server gives no more of one budget. */
const MOST_POOLS = 100;
const EXAMPLE = '[[budget]]\nname = "per-user"\nper = "user"\nusd = 20\nwindow = "24h"';

/**
 * @param {Pool} pool
 * @param {Limit["filters"]} filters
 * @returns {string}
 */
function tasksOf({ per, subject, since }, filters) {
  if (per === "task" || per === "subagent") return traceLink(per === "task" ? subject : subject.slice(0, subject.lastIndexOf("/")));
  const column = ["user", "session"].includes(per) ? `${per}_id` : per;
  return link("tasks", { since: since ?? "", ...filters, ...(per !== "lake" && { [column]: subject }), sort: "-cost_usd" });
}

/**
 * @param {Visit} visit
 * @param {Limit} limit
 * @param {Pool[]} pools
 * @returns {HTMLElement}
 */
function budget(visit, { budget: name, per, unit, limit, filters }, pools) {
  const amount = unit === "usd" ? usd : count;
  const only = Object.entries(filters).map(([dimension, value]) => `, where ${dimension} is ${value || "unknown"}`);
  const heading = h(".row", h("h2", name), h("span.quiet", `${amount(limit)}${unit === "usd" ? "" : " tokens"} for ${per === "lake" ? "the" : "each"} ${per.replace("_", " ")}`, only, pools[0]?.since && `, since ${time(pools[0].since)}`));
  if (!pools.length) return h(".card", heading, h("p.quiet", "Nothing has been spent against it lately."));
  // No pool that has reached a level is left out.
  const shown = pools.filter((pool, index) => index < FIRST_POOLS || pool.level !== "ok" || visit.parameters.all === name);
  const cut = cutNote(shown.length, pools.length, h("a", { href: visit.link({ all: name }) }, "Show the rest"));
  const beyond = !cut && pools.length >= MOST_POOLS && h("p.quiet", `These are the fullest ${pools.length}, and any other is within its limit.`);
  return h(".card", heading, table([
    [per[0].toUpperCase() + per.slice(1).replace("_", " "), (pool) => h("a", { href: tasksOf(pool, filters) }, pool.subject)],
    ["Advice", (pool) => badge(pool.level)],
    ["Used", (pool) => h(".row", h(".meter", h(`.${tone(pool.level)}`, { style: `width: ${Math.min(100, 100 * pool.used)}%` })), percent(pool.used)), "plain"],
    ["Spent", (pool) => `${pool.uncounted ? "≥ " : ""}${amount(pool.spent)}`, "number"],
    ["Remaining", (pool) => amount(pool.remaining), "number"],
    ["Most of it on", ({ spent_on: [top] }) => top && [top.agent, top.task_type].filter(Boolean).join(" · ")],
  ], shown, "stacked"), cut, beyond);
}

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function budgets(visit) {
  /** @type {() => HTMLElement} */
  const empty = () => card(null, notice(h("p", "No budget is set. Add one to the configuration:"), h("pre", EXAMPLE)));
  /** @type {(data: [Limit[], Pool[]]) => Child} */
  const show = ([limits, pools]) => (limits.length ? limits.map((limit) => budget(visit, limit, pools.filter((pool) => pool.budget === limit.budget))) : empty());
  return visit.live(() => Promise.all([visit.get("budgets/limits"), visit.get("budgets")]), show, 5);
}
