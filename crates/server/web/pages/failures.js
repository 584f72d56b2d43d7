import { traceLink } from "../api.js";
import { action, badge, card, cutNote, download, h, notice, table } from "../dom.js";
import { withRange } from "../filters.js";
import { count, percent, usd } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { FailureGroup } from "../types.js" */

const FIRST_GROUPS = 50;
const MOST_GROUPS = 10_000;
const MOST_CASES = 10_000;

/**
 * @param {FailureGroup} group
 * @returns {string}
 */
function signature({ failing_step: step, error_type: type, error_template: message, looped_tools: loop, category }) {
  const parts = [[step, type, message].filter(Boolean).join(": "), loop && `a loop of ${loop}`, category];
  return parts.filter(Boolean).join("; ") || "No step reported an error";
}

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function failures(visit) {
  const limit = Number(visit.parameters.limit) || FIRST_GROUPS;
  /** @type {(group: string, since: string | null) => HTMLElement} */
  const exporter = (group, since) => action("Export", async () => {
    const cases = await visit.get("jobs/failure_cases", { group, since, limit: MOST_CASES });
    download(`failures-${group}.jsonl`, new Blob(cases.map((row) => `${JSON.stringify(row)}\n`)));
  }, { title: `The questions, answers and verdicts of up to ${count(MOST_CASES)} tasks, as JSON lines` });
  /** @type {(groups: FailureGroup[], since: string | null) => Child} */
  const show = (groups, since) => {
    if (!groups.length) return card(null, notice("No task is known to have failed in this range."));
    return card("Tasks that failed in the same way", table([
      ["Agent", (group) => group.agent],
      ["What went wrong", signature],
      ["Tasks", (group) => count(group.estimated_tasks), "number"],
      ["Cost", (group) => usd(group.cost_usd), "number"],
      ["Share of the agent's tasks", (group) => [`${percent(group.earlier_rate)} → ${percent(group.later_rate)} `, group.trend && badge(group.trend)], "plain"],
      ["Examples", (group) => group.examples?.split(" ").map((id, index) => h("a.example", { href: traceLink(id), "aria-label": `Example ${index + 1}` }, String(index + 1))), "plain"],
      ["Cases", (group) => exporter(group.group, since)],
    ], groups.slice(0, limit), "stacked"),
    h("p.quiet", "The counts allow for tasks that no judge saw, and the shares are of each half of the range."),
    cutNote(limit, groups.length, h("a", { href: visit.link({ limit: 2 * limit }) }, "Show more")));
  };
  return withRange(visit, (range, since) => [h(".row", range), visit.live(() => visit.get("jobs/failures", { since, limit: MOST_GROUPS }), (groups) => show(groups, since), null, "Grouping the failures…")]);
}
