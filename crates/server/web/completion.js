// Completes the word that is being typed in the SQL editor.

import { fill, h } from "./dom.js";

/** @import { ColumnDescription } from "./types.js" */

const MOST_OFFERED = 8;
const KEYWORDS = ["SELECT", "FROM", "WHERE", "GROUP BY", "ORDER BY", "HAVING", "LIMIT", "JOIN", "USING", "DISTINCT", "FILTER", "INTERVAL"];
const FUNCTIONS = ["count(", "sum(", "avg(", "date_trunc(", "success()", "cost_per_success()", "weighted_percentile(", "mentions("];
const VIEWS = ["outcomes", "latest_scores", "failed_tasks", "sessions", "messages", "transcripts"];

/**
 * After FROM or JOIN only tables are offered. Elsewhere the columns are those of the tables that the query names.
 * @param {string} sql
 * @param {number} caret
 * @param {ColumnDescription[]} columns
 * @returns {{ typed: string, offers: string[] }}
 */
function offersAt(sql, caret, columns) {
  const before = sql.slice(0, caret);
  const typed = before.match(/\w*$/)?.[0] ?? "";
  const isInText = before.split("'").length % 2 === 0;
  if (typed.length < 2 || isInText || /^\w/.test(sql.slice(caret))) return { typed, offers: [] };
  const words = new Set(sql.toLowerCase().match(/\w+/g));
  const named = columns.filter((column) => words.has(column.table_name));
  const names = /\b(from|join)\s+\w*$/i.test(before)
    ? [...columns.map((column) => column.table_name), ...VIEWS]
    : [...(named.length ? named : columns).map((column) => column.column_name), ...FUNCTIONS, ...KEYWORDS];
  const offers = [...new Set(names)].filter((name) => name.toLowerCase().startsWith(typed.toLowerCase()) && name.length > typed.length);
  return { typed, offers: offers.slice(0, MOST_OFFERED) };
}

/**
 * The list of offers. Tab takes the chosen one, the arrows choose, and Escape closes it.
 * @param {HTMLTextAreaElement} editor
 * @param {() => ColumnDescription[]} columns
 * @returns {HTMLElement}
 */
export function completion(editor, columns) {
  const list = h(".row.offers", { role: "status" });
  /** @type {string[]} */
  let offers = [];
  let typed = "";
  let chosen = 0;
  /** @type {() => void} */
  const show = () => {
    /** @type {(offer: string, index: number) => HTMLElement} */
    const item = (offer, index) => h(index === chosen ? "code.chosen" : "code", { onmousedown: (event) => take(offer, event) }, offer);
    fill(list, offers.length > 0 && [h("kbd", "Tab"), offers.map(item)]);
  };
  /** @type {() => void} */
  const close = () => {
    offers = [];
    show();
  };
  /** @type {(offer: string, event: Event) => void} */
  const take = (offer, event) => {
    event.preventDefault();
    editor.setRangeText(offer, editor.selectionStart - typed.length, editor.selectionStart, "end");
    close();
  };
  editor.addEventListener("input", () => {
    ({ typed, offers } = offersAt(editor.value, editor.selectionStart, columns()));
    chosen = 0;
    show();
  });
  editor.addEventListener("keydown", (event) => {
    if (!offers.length) return;
    const step = { ArrowDown: 1, ArrowUp: offers.length - 1 }[event.key];
    if (event.key === "Tab" && !event.shiftKey) return take(offers[chosen], event);
    if (!step) return close();
    event.preventDefault();
    chosen = (chosen + step) % offers.length;
    show();
  });
  editor.addEventListener("blur", close);
  editor.addEventListener("mousedown", close);
  return list;
}
