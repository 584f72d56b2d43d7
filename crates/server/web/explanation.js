import { link, traceLink } from "./api.js";
import { card, h } from "./dom.js";

/** @import { Explanation } from "./types.js" */

/**
 * @param {Explanation} explanation
 * @returns {HTMLElement[]}
 */
export function findingsOf({ findings }) {
  return findings.map(({ sentence, examples, sql }) =>
    h("p", sentence, " ", h("a", { href: link("sql", { q: sql }) }, "List its tasks"), examples.map((id, index) => [" · ", h("a", { href: traceLink(id) }, `example ${index + 1}`)])));
}

/**
 * @param {Explanation} explanation
 * @returns {HTMLElement}
 */
export function explained(explanation) {
  return card("What accounts for it", h("p", explanation.summary), findingsOf(explanation));
}

/**
 * @param {string} text `DIMENSION=VALUE`
 * @returns {[string, string]}
 */
export const condition = (text) => [text.slice(0, text.indexOf("=")), text.slice(text.indexOf("=") + 1)];
