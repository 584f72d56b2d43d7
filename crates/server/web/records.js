// The rows of any query, as a table or a chart.

import { send, traceLink } from "./api.js";
import { COLOURS, chart, plain } from "./charts.js";
import { cutNote, h, notice, table } from "./dom.js";
import { cell, keepDigits } from "./format.js";

/** @import { Series } from "./charts.js" */
/** @import { Child, Column } from "./dom.js" */
/** @import { Json, Records } from "./types.js" */

const MOST_ROWS_SHOWN = 1000;
const MOST_SERIES = COLOURS.length;

/**
 * @param {string} sql
 * @param {AbortSignal} signal
 * @returns {Promise<Records>}
 */
export async function recordsOf(sql, signal) {
  return JSON.parse(await (await send("POST", "sql", { sql, format: "table" }, signal)).text(), keepDigits);
}

/** @type {(rows: Json[][], index: number) => boolean} */
export const isNumber = (rows, index) => rows.some((row) => typeof row[index] === "number");
/** @type {(rows: Json[][], index: number) => boolean} */
export const isTime = (rows, index) => rows.some((row) => /^\d{4}-\d\d-\d\d(T|$)/.test(String(row[index])));

/**
 * @param {Records} records
 * @returns {HTMLElement}
 */
export function listed({ columns, rows }) {
  /** @type {(name: string, value: Json) => Child} */
  const content = (name, value) => (name.endsWith("trace_id") && value != null ? h("a", { href: traceLink(String(value)) }, cell(value)) : cell(value));
  /** @type {Column<Json[]>[]} */
  const described = columns.map((name, index) => [name, (row) => content(name, row[index]), isNumber(rows, index) ? "number" : ""]);
  return h("div", table(described, rows.slice(0, MOST_ROWS_SHOWN)), cutNote(MOST_ROWS_SHOWN, rows.length, "A download has them all."));
}

/**
 * The other numbers are up, split by the other text columns.
 * @param {Records} records
 * @param {string} x The column that goes across.
 * @param {string | null} [y] The one that goes up, if not all do.
 * @returns {Child}
 */
export function drawn({ columns, rows }, x, y) {
  const across = Math.max(0, columns.indexOf(x));
  const others = columns.map((_, index) => index).filter((index) => index !== across);
  const numbers = others.filter((index) => isNumber(rows, index) && (!y || columns[index] === y));
  const labels = others.filter((index) => !isNumber(rows, index));
  if (!numbers.length) return notice("A chart needs one column to go across, and another of numbers.");
  const isLine = isNumber(rows, across) || isTime(rows, across);
  /** @type {(row: Json[]) => number} */
  const position = ({ [across]: at }) => (typeof at === "number" ? at : Date.parse(String(at)));
  const ordered = isLine ? rows.filter((row) => row[across] != null).toSorted((a, b) => position(a) - position(b)) : rows;
  const groups = [...Map.groupBy(ordered, (row) => labels.map((index) => cell(row[index])).join(", "))];
  /** @type {Series[]} */
  const traces = groups.flatMap(([label, own]) => numbers.map((index) => ({
    ...(isLine ? { mode: "lines+markers" } : { type: "bar" }),
    name: plain([label, (numbers.length > 1 || !label) && columns[index]].filter(Boolean).join(" ")),
    x: own.map(({ [across]: at }) => (typeof at === "number" ? at : plain(at))),
    y: own.map((row) => (typeof row[index] === "number" ? row[index] : null)),
    customdata: columns[across].endsWith("trace_id") ? own.map(({ [across]: id }) => traceLink(id == null ? null : String(id))) : undefined,
  })));
  const omitted = cutNote(MOST_SERIES, traces.length, "The table has the other series.");
  return [chart(traces.slice(0, MOST_SERIES), { showlegend: true, xaxis: isLine ? {} : { type: "category", automargin: false }, margin: { l: 8, r: 8, t: 6, b: 90 } }, "tall"), omitted];
}
