import { link } from "../api.js";
import { badge, card, h, notice, table, withCode } from "../dom.js";
import { withRange } from "../filters.js";
import { count, percent } from "../format.js";

/** @import { Query, Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Diagnosis, Finding } from "../types.js" */

/**
 * The filter for a finding's tasks, or else the SQL that lists what it counts.
 * @type {Partial<Record<string, Query | string>>}
 */
const CASES = {
  abandoned_tasks: { state: "abandoned" },
  success_by_status_alone: { success_source: "status", outcome: "succeeded" },
  tasks_without_release: { release: "" },
  tasks_without_type: { task_type: "", state: "finished" },
  rejects: "SELECT received_at, cause, reason FROM rejects ORDER BY received_at DESC",
  lost_files: "SELECT received_at, reason FROM rejects WHERE cause = 'damaged'",
  tasks_without_time: "SELECT trace_id, agent, cost_usd FROM tasks WHERE start_time IS NULL",
  tasks_without_cost: "SELECT trace_id, agent, start_time FROM tasks WHERE cost_usd IS NULL AND unpriced_calls = 0 ORDER BY start_time DESC",
  tasks_not_fully_priced: "SELECT trace_id, agent, model, unpriced_calls FROM tasks WHERE unpriced_calls > 0 ORDER BY start_time DESC",
  unpriced_model: "SELECT trace_id, model, input_tokens FROM calls WHERE price_source = 'unpriced' AND input_tokens IS NOT NULL",
  calls_without_usage: "SELECT trace_id, model FROM calls WHERE kind <> 'tool' AND price_source = 'unpriced' AND input_tokens IS NULL",
  wrong_clock: "SELECT trace_id, agent, start_time FROM tasks WHERE clock_suspect",
  unreadable_values: "SELECT trace_id, name, attributes FROM spans WHERE warnings LIKE '%unreadable_value%'",
};

/**
 * @param {Finding} finding
 * @param {string | null} since
 * @returns {Child}
 */
function named({ finding }, since) {
  const cases = CASES[finding];
  const name = finding.replaceAll("_", " ");
  if (!cases) return name;
  return h("a", { href: typeof cases === "string" ? link("sql", { q: `${cases} LIMIT 1000` }) : link("tasks", { since: since ?? "", ...cases }) }, name);
}

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function doctor(visit) {
  /** @type {(diagnosis: Diagnosis, since: string | null) => Child} */
  const show = ({ summary, findings }, since) => {
    if (!findings.length) return card(null, notice("There is nothing to examine in this range. Widen it, or send traces."));
    return [card(null, h("p.lead", summary)), card("Findings, the most harmful first", table([
      ["Level", (finding) => badge(finding.level)],
      ["Finding", (finding) => named(finding, since), "plain"],
      ["About", (finding) => finding.subject],
      ["Bears on", (finding) => finding.affects],
      ["Count", (finding) => count(finding.count), "number"],
      ["Share", (finding) => (finding.share < 0.001 ? "< 0.1%" : percent(finding.share)), "number"],
      ["What to do", (finding) => withCode(finding.fix)],
    ], findings, "stacked"))];
  };
  return withRange(visit, (range, since) => [h(".row", range), visit.live(() => visit.get("doctor", { since }), (diagnosis) => show(diagnosis, since), null, "Examining the traces…")]);
}
