import { request, traceLink } from "../api.js";
import { COLOURS, chart, plain } from "../charts.js";
import { download, failure, fill, h, notice, redraw, select, table } from "../dom.js";
import { cell, count, duration, keepDigits } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Series } from "../charts.js" */
/** @import { Child, Column, Option } from "../dom.js" */
/** @import { ColumnDescription, Json, Records } from "../types.js" */

const MOST_ROWS_SHOWN = 1000;
const MOST_SERIES = COLOURS.length;
const MOST_REMEMBERED = 20;
/** @type {Record<string, string>} */
const EXAMPLES = {
  "Spend by model": "SELECT model, sum(cost_usd) AS usd\nFROM calls\nWHERE kind = 'llm'\nGROUP BY model\nORDER BY usd DESC NULLS LAST",
  "Success by hour and release": "SELECT date_trunc('hour', start_time) AS hour, release, avg(CAST(success AS DOUBLE)) AS success_rate\nFROM tasks\nWHERE start_time > now() - INTERVAL '2 days'\nGROUP BY ALL\nORDER BY hour",
  "The costliest tasks": "SELECT trace_id, agent, task_type, llm_calls, cost_usd\nFROM tasks\nORDER BY cost_usd DESC NULLS LAST\nLIMIT 20",
  "Errors by tool": "SELECT tool, error_type, count(*) AS errors\nFROM calls\nWHERE kind = 'tool' AND status = 'error'\nGROUP BY ALL\nORDER BY errors DESC",
  "Tasks by an attribute": "SELECT attributes ->> 'tenant' AS tenant, count(*) AS tasks, sum(cost_usd) AS usd\nFROM tasks\nGROUP BY ALL\nORDER BY tasks DESC",
};

/**
 * The queries of this tab, the newest first. They may quote prompts, so they do not outlive it.
 * @type {() => string[]}
 */
const earlierQueries = () => JSON.parse(sessionStorage.getItem("queries") ?? "[]");
/** @type {(text: string) => void} */
const keep = (text) => sessionStorage.setItem("queries", JSON.stringify([...new Set([text, ...earlierQueries()])].filter(Boolean).slice(0, MOST_REMEMBERED)));

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function sql(visit) {
  const editor = h("textarea.editor", { "aria-label": "SQL", spellcheck: "false", onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run() });
  editor.value = visit.parameters.q ?? earlierQueries()[0] ?? Object.values(EXAMPLES)[0];
  visit.signal.addEventListener("abort", () => keep(editor.value));
  addEventListener("pagehide", () => keep(editor.value), { signal: visit.signal });
  const history = h(".contents");
  /** @type {(text: string) => void} */
  const replace = (text) => {
    keep(editor.value);
    editor.value = text;
  };
  /** @type {() => void} */
  const showHistory = () => {
    /** @type {Option[]} */
    const queries = earlierQueries().map((text) => [text, text.replaceAll(/\s+/g, " ").slice(0, 80)]);
    redraw(history, select("History", [["", "History"], ...queries], "", (text) => {
      replace(text);
      showHistory();
    }));
  };
  showHistory();
  const result = h(".card.result", notice("Run the query to see its rows."));
  const cancel = h("button", { disabled: true, onclick: () => running?.abort() }, "Cancel");
  /** @type {AbortController | undefined} */
  let running;

  /** @type {(text: string, format: string, signal: AbortSignal) => Promise<Response>} */
  const ask = (text, format, signal) => request("sql", { method: "POST", body: JSON.stringify({ sql: text, format }), signal: AbortSignal.any([signal, visit.signal]) });
  /** @type {() => Promise<void>} */
  const run = async () => {
    running?.abort();
    const own = new AbortController();
    running = own;
    const text = editor.value;
    const started = performance.now();
    visit.remember({ q: text }, true);
    keep(text);
    showHistory();
    fill(result, notice("Running…"));
    cancel.disabled = false;
    /** @type {(format: string) => Promise<void>} */
    const save = (format) => ask(text, format, own.signal).then(async (response) => download(`result.${format}`, await response.blob()), (error) => result.prepend(failure(error)));
    const content = await ask(text, "table", own.signal).then(async (response) => JSON.parse(await response.text(), keepDigits)).then(
      (/** @type {Records} */ records) => shown(visit, records, performance.now() - started, save),
      (error) => (own.signal.aborted ? notice("Cancelled.") : failure(error)));
    if (running !== own) return;
    fill(result, content);
    cancel.disabled = true;
  };
  /** @type {Option[]} */
  const names = Object.keys(EXAMPLES).map((name) => [name, name]);
  const examples = select("Examples", [["", "Examples"], ...names], "", (name) => {
    replace(EXAMPLES[name]);
    examples.value = "";
    run();
  });
  /** @type {(name: string) => void} */
  const insert = (name) => {
    editor.setRangeText(name, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
  };
  const toolbar = h(".row", h("button.primary", { onclick: run }, "Run"), cancel, examples, history, h("span.quiet", h("kbd", "Ctrl"), " + ", h("kbd", "Enter"), " runs it. SQL here only reads, and its times are in UTC."));
  // A link from another site must not run a query, so one in the address waits to be run.
  return h(".split.aside", h(".stack", h(".card", editor, toolbar), result), h(".card.scroll.schema", visit.live(() => visit.get("schema"), (columns) => schema(columns, insert))));
}

/**
 * @param {ColumnDescription[]} columns
 * @param {(name: string) => void} insert
 * @returns {HTMLElement}
 */
function schema(columns, insert) {
  /** @type {(column: ColumnDescription) => HTMLElement} */
  const column = ({ column_name: name, data_type: type, description }) => h(".row", { title: description }, h("button.link", { onclick: () => insert(name) }, name), h("span.quiet", type));
  const tables = [...Map.groupBy(columns, (own) => own.table_name)].toSorted(([a], [b]) => Number(b === "tasks") - Number(a === "tasks"));
  return h("div", tables.map(([name, own]) => h("details", h("summary", name), h("p.quiet", own[0].table_description), own.map(column))));
}

/**
 * @param {Visit} visit
 * @param {Records} records
 * @param {number} took In milliseconds.
 * @param {(format: string) => void} save
 * @returns {Child}
 */
function shown(visit, records, took, save) {
  const body = h("div");
  const { columns, rows } = records;
  const usual = columns.find((_, index) => isTime(rows, index)) ?? columns[0];
  const across = select("Across", columns.map((name) => [name, `Across: ${name}`]), columns.find((name) => name === visit.parameters.x) ?? usual, (x) => {
    visit.remember({ x });
    show("chart");
    across.focus();
  });
  /** @type {(view: string | undefined) => void} */
  const show = (view) => fill(body, !records.rows.length ? notice("No rows. Check the query's filters.") : view === "chart" ? [across, drawn(records, records.columns.indexOf(across.value))] : listed(records));
  /** @type {(view: string) => void} */
  const choose = (view) => {
    visit.remember({ view: view === "chart" ? view : null });
    show(view);
  };
  show(visit.parameters.view);
  const note = `${count(records.rows.length)} rows in ${duration(took)}${records.rows.length > MOST_ROWS_SHOWN ? `; the table shows the first ${count(MOST_ROWS_SHOWN)}` : ""}`;
  const files = ["csv", "json", "parquet"].map((format) => h("button", { onclick: () => save(format) }, format === "parquet" ? "Parquet" : format.toUpperCase()));
  return [h(".row", select("View", [["table", "Table"], ["chart", "Chart"]], visit.parameters.view ?? "table", choose), h("span.quiet.grow", note), "Download", files), body];
}

/** @type {(rows: Json[][], index: number) => boolean} */
const isNumber = (rows, index) => rows.some((row) => typeof row[index] === "number");
/** @type {(rows: Json[][], index: number) => boolean} */
const isTime = (rows, index) => rows.some((row) => /^\d{4}-\d\d-\d\d(T|$)/.test(String(row[index])));

/**
 * @param {Records} records
 * @returns {HTMLElement}
 */
function listed({ columns, rows }) {
  /** @type {(name: string, value: Json) => Child} */
  const content = (name, value) => (name.endsWith("trace_id") && value != null ? h("a", { href: traceLink(String(value)) }, cell(value)) : cell(value));
  /** @type {Column<Json[]>[]} */
  const described = columns.map((name, index) => [name, (row) => content(name, row[index]), isNumber(rows, index) ? "number" : ""]);
  return table(described, rows.slice(0, MOST_ROWS_SHOWN));
}

/**
 * The other numbers are up, split by the other text columns.
 * @param {Records} records
 * @param {number} across The position of the column that goes across.
 * @returns {Child}
 */
function drawn({ columns, rows }, across) {
  const others = columns.map((_, index) => index).filter((index) => index !== across);
  const numbers = others.filter((index) => isNumber(rows, index));
  const labels = others.filter((index) => !isNumber(rows, index));
  if (!numbers.length) return notice("A chart needs one column to go across, and another of numbers.");
  const isLine = isNumber(rows, across) || isTime(rows, across);
  /** @type {(row: Json[]) => number} */
  const position = ({ [across]: x }) => (typeof x === "number" ? x : Date.parse(String(x)));
  const ordered = isLine ? rows.filter((row) => row[across] != null).toSorted((a, b) => position(a) - position(b)) : rows;
  const groups = [...Map.groupBy(ordered, (row) => labels.map((index) => cell(row[index])).join(", "))];
  /** @type {Series[]} */
  const traces = groups.flatMap(([label, own]) => numbers.map((index) => ({
    ...(isLine ? { mode: "lines+markers" } : { type: "bar" }),
    name: plain([label, (numbers.length > 1 || !label) && columns[index]].filter(Boolean).join(" ")),
    x: own.map(({ [across]: x }) => (typeof x === "number" ? x : plain(x))),
    y: own.map((row) => (typeof row[index] === "number" ? row[index] : null)),
    customdata: columns[across].endsWith("trace_id") ? own.map(({ [across]: id }) => traceLink(id == null ? null : String(id))) : undefined,
  })));
  const omitted = traces.length > MOST_SERIES && h("p.quiet", `Showing ${MOST_SERIES} of ${traces.length} series.`);
  return [chart(traces.slice(0, MOST_SERIES), { showlegend: true, xaxis: isLine ? {} : { type: "category", automargin: false }, margin: { l: 8, r: 8, t: 6, b: 90 } }, "tall"), omitted];
}
