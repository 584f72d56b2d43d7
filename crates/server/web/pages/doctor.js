import { badge, card, h, notice, table, withCode } from "../dom.js";
import { withRange } from "../filters.js";
import { count, percent } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Finding } from "../types.js" */

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function doctor(visit) {
  /** @type {(findings: Finding[]) => Child} */
  const show = (findings) => {
    if (!findings.length) return card(null, notice("There is nothing to examine in this range. Widen it, or send traces."));
    return card(findings.some((finding) => finding.level === "warning") ? "How far the numbers can be trusted" : "No warnings about the tasks in this range", table([
      ["Level", (finding) => badge(finding.level)],
      ["Finding", (finding) => finding.finding.replaceAll("_", " "), "plain"],
      ["About", (finding) => finding.subject],
      ["Count", (finding) => count(finding.count), "number"],
      ["Share", (finding) => percent(finding.share), "number"],
      ["What to do", (finding) => withCode(finding.fix)],
    ], findings, "stacked"));
  };
  return withRange(visit, (range, since) => [h(".row", range), visit.live(() => visit.get("jobs/doctor", { since }), show, null, "Examining the traces…")]);
}
