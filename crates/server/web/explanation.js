import { link, traceLink } from "./api.js";
import { card, h } from "./dom.js";

/** @import { Explanation } from "./types.js" */

/**
 * @param {Explanation} explanation
 * @returns {HTMLElement}
 */
export function explained({ summary, findings }) {
  const items = findings.map(({ sentence, examples, sql }) =>
    h("p", sentence, " ", h("a", { href: link("sql", { q: sql }) }, "List its tasks"), examples.map((id, index) => [" · ", h("a", { href: traceLink(id) }, `example ${index + 1}`)])));
  return card("What accounts for it", h("p", summary), items);
}

/**
 * @param {string} text `DIMENSION=VALUE`
 * @returns {[string, string]}
 */
export const condition = (text) => [text.slice(0, text.indexOf("=")), text.slice(text.indexOf("=") + 1)];
