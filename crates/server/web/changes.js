// What has changed in a range against the one before it, and why.

import { link } from "./api.js";
import { card, h, redraw } from "./dom.js";
import { findingsOf } from "./explanation.js";
import { TIME_ZONE } from "./format.js";

/** @import { Address, Visit } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Explanation } from "./types.js" */

const METRICS = ["success_rate", "spend", "latency"];
const NOT_DIMENSIONS = ["outcome", "q", "text", "id", "labelled", "min_cost", "max_cost"];
const FINDINGS_IN_VIEW = 1;
/** In milliseconds. The charts get the browser and the server to themselves for this long. */
const TIME_TO_DRAW = 700;
const SECONDS_BETWEEN_UPDATES = 300;

/**
 * @param {Visit} visit
 * @param {Address} chosen
 * @returns {Child}
 */
export function whatChanged(visit, { since, until, ...filters }) {
  // It cannot be narrowed by these, and would mislead beside figures that are.
  if (NOT_DIMENSIONS.some((name) => name in filters)) return null;
  const where = Object.entries(filters).map(([name, value]) => `${name}=${value}`);
  const early = h("div");
  /** @type {() => Promise<Explanation[]>} */
  const load = async () => {
    await new Promise((resolve) => setTimeout(resolve, TIME_TO_DRAW));
    const all = [];
    for (const metric of METRICS) {
      all.push(await visit.get("explain", { metric, since, until, where, timezone: TIME_ZONE }));
      if (all[0].tasks_before === 0) break;
      if (early.isConnected) redraw(early, all.map(told));
    }
    return all;
  };
  /** @type {(all: Explanation[]) => Child} */
  const show = (all) => {
    early.remove();
    if (all[0].tasks_before > 0) return h("div", all.filter((one, index) => index < 2 || one.is_beyond_chance).map(told));
    return h("p.quiet", "The period before this one has no tasks to compare with. ", h("a", { href: link("overview", { ...filters, since: "1h" }) }, "Try the last hour"));
  };
  return h(".changes", card("What changed", early, visit.live(load, show, SECONDS_BETWEEN_UPDATES, "Comparing with the period before…")));
}

/**
 * @param {Explanation} explanation
 * @returns {HTMLElement}
 */
function told(explanation) {
  const findings = findingsOf(explanation);
  const more = findings.slice(FINDINGS_IN_VIEW);
  const [before, after] = explanation.sides;
  const summary = explanation.summary.replace(after, "this period").replace(before, "the one before");
  return h("div", h(explanation.is_beyond_chance ? "p.notable" : "p", { title: `${after}, against ${before}` }, summary),
    h(".findings", findings.slice(0, FINDINGS_IN_VIEW), more.length > 0 && h("details", h("summary", `${more.length} more`), more)));
}
