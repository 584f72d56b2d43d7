import { link } from "../api.js";
import { panel } from "../charts.js";
import { card, h, notice, table } from "../dom.js";
import { withRange } from "../filters.js";
import { count, number, percent, usd } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Agreement, JudgeSpend, Panel } from "../types.js" */

const EXAMPLE = '[[judge]]\nname = "success"\nurl = "https://api.openai.com/v1"\nmodel = "gpt-5-mini"\napi_key = "${OPENAI_API_KEY}"';

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function judges(visit) {
  return withRange(visit, (range, since) => [
    h(".row", range, h("span.quiet", "A judge is a model or a rule that scores tasks.")),
    visit.live(() => visit.get("jobs/judge_agreement", { since }), agreement),
    visit.live(() => visit.get("judges", { since }), spend, 15),
  ]);
}

/**
 * @param {Agreement[]} rows
 * @returns {HTMLElement}
 */
function agreement(rows) {
  const title = "Agreement with people";
  if (!rows.length) return card(title, notice(h("p", "No task in this range has both a judge's score and a person's. ", h("a", { href: link("review") }, "Review some tasks"), ".")));
  return card(title, table([
    ["Score", (row) => row.name],
    ["Judge", (row) => [row.judge_model ?? row.judge, row.method].filter(Boolean).join(", ")],
    ["Compared", (row) => count(row.pairs), "number"],
    ["Agreement", (row) => `${percent(row.agreement)} (${percent(row.low)} to ${percent(row.high)})`, "number"],
    ["Kappa", (row) => number(row.kappa == null ? null : +row.kappa.toFixed(2)), "number"],
    ["Passed wrongly", (row) => count(row.false_passes), "number"],
    ["Failed wrongly", (row) => count(row.false_fails), "number"],
  ], rows, "stacked"), h("p.quiet", "Kappa is agreement beyond chance: 1 is perfect, and 0 is no better than guessing."));
}

/**
 * @param {Panel<JudgeSpend>} judges
 * @returns {HTMLElement}
 */
function spend({ rows, sql }) {
  const title = "What the judges spent";
  if (!rows.length) return card(title, notice(h("p", "No model has judged a task in this range. Add a judge to the configuration:"), h("pre", EXAMPLE)));
  return panel(title, { sql, note: "it is no part of the agents' spend" }, table([
    ["Score", (row) => row.name],
    ["Model", (row) => row.model],
    ["Tasks", (row) => count(row.tasks), "number"],
    ["Scored", (row) => count(row.scored), "number"],
    ["Spend", (row) => `${row.unpriced && row.usd != null ? "≥ " : ""}${usd(row.usd)}`, "number"],
  ], rows, "stacked"));
}
