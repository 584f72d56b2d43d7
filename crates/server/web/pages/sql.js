import { link, mayCurate, send } from "../api.js";
import { completion } from "../completion.js";
import { action, download, failure, fill, h, notice, redraw, select } from "../dom.js";
import { count, duration } from "../format.js";
import { drawn, isNumber, isTime, listed, recordsOf } from "../records.js";

/** @import { Visit } from "../api.js" */
/** @import { Child, Option } from "../dom.js" */
/** @import { ColumnDescription, Records, SavedQuery } from "../types.js" */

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
  /** @type {ColumnDescription[]} */
  let columns = [];
  const result = h(".card.result", notice("Run the query to see its rows."));
  const cancel = h("button", { disabled: true, onclick: () => running?.abort() }, "Cancel");
  /** @type {AbortController | undefined} */
  let running;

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
    const signal = AbortSignal.any([own.signal, visit.signal]);
    /** @type {(format: string) => Promise<void>} */
    const save = async (format) => download(`result.${format}`, await (await send("POST", "sql", { sql: text, format }, signal)).blob());
    const content = await recordsOf(text, signal).then(
      (records) => shown(visit, records, performance.now() - started, save),
      (error) => (own.signal.aborted ? notice("Cancelled.") : failure(error)));
    if (running !== own) return;
    fill(result, content);
    cancel.disabled = true;
  };
  /** @type {Option[]} */
  const names = Object.keys(EXAMPLES).map((name) => [name, name]);
  const examples = select("Examples", [["", "Examples"], ...names], "", (name) => {
    replace(EXAMPLES[name]);
    visit.remember({ x: null, y: null, name: null });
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
  const side = h(".stack", saved(visit, editor), h(".card.scroll.schema", visit.live(() => visit.get("schema"), (all) => schema((columns = all), insert))));
  return h(".split.aside", h(".stack", h(".card", editor, completion(editor, () => columns), toolbar), result), side);
}

/**
 * The queries that are saved in the lake, and a way to add the editor's with its chart.
 * @param {Visit} visit
 * @param {HTMLTextAreaElement} editor
 * @returns {HTMLElement}
 */
function saved(visit, editor) {
  /** @type {(name: string) => string} */
  const path = (name) => `queries/${encodeURIComponent(name)}`;
  /** @type {(query: SavedQuery) => Promise<unknown>} */
  const put = (query) => send("PUT", path(query.name), query).then(visit.refresh);
  const name = h("input.grow", { "aria-label": "Name to save it under", placeholder: "Name", size: 8, value: visit.parameters.name });
  /** @type {() => Promise<{ queries: SavedQuery[], mayChange: boolean } | null>} */
  const load = async () => {
    const status = await visit.get("status");
    return status.rights.includes("text") ? { queries: await visit.get("queries"), mayChange: mayCurate(status) } : null;
  };
  return visit.live(load, (data) => {
    if (!data) return null;
    const { queries, mayChange } = data;
    /** @type {() => Promise<unknown>} */
    const save = async () => {
      const wanted = name.value.trim();
      if (!wanted) throw new Error("Give the query a name.");
      const earlier = queries.find((query) => query.name === wanted);
      if (earlier && wanted !== visit.parameters.name && !confirm(`Replace the saved query ${wanted}?`)) return undefined;
      const { view, x, y } = visit.parameters;
      visit.remember({ name: wanted });
      return put({ name: wanted, sql: editor.value, chart_by: view === "chart" ? (x ?? "") : null, chart_of: y ?? null, is_pinned: earlier?.is_pinned ?? false });
    };
    /** @type {(query: SavedQuery) => HTMLElement} */
    const entry = (query) => h(".row.tools", h("a.grow", { href: editorLink(query) }, query.name), mayChange && [
      action(query.is_pinned ? "Unpin" : "Pin", () => put({ ...query, is_pinned: !query.is_pinned }), { title: "The board shows pinned queries" }),
      action("Delete", async () => confirm(`Delete the saved query ${query.name}?`) && send("DELETE", path(query.name)).then(visit.refresh)),
    ]);
    return h(".card.saved", h("h2", "Saved queries"), mayChange && h("form.row", name, action("Save", save)), queries.map(entry));
  });
}

/**
 * @param {SavedQuery} query
 * @returns {string}
 */
export function editorLink({ name, sql: q, chart_by: x, chart_of: y }) {
  return link("sql", { q, name, view: x == null ? null : "chart", x, y });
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
 * @param {(format: string) => Promise<void>} save
 * @returns {Child}
 */
function shown(visit, records, took, save) {
  const body = h("div");
  const { columns, rows } = records;
  const usual = columns.find((_, index) => isTime(rows, index)) ?? columns[0];
  /** @type {(name: "x" | "y") => (column: string) => void} */
  const chooseAxis = (name) => (column) => {
    visit.remember({ [name]: column || null });
    show("chart");
  };
  const across = select("Across", columns.map((name) => [name, `Across: ${name}`]), columns.find((name) => name === visit.parameters.x) ?? usual, chooseAxis("x"));
  const numbers = columns.filter((_, index) => isNumber(rows, index));
  /** @type {Option[]} */
  const heights = numbers.map((name) => [name, `Up: ${name}`]);
  const up = select("Up", [["", "Up: all numbers"], ...heights], numbers.find((name) => name === visit.parameters.y) ?? "", chooseAxis("y"));
  /** @type {(view: string | undefined) => void} */
  const show = (view) => {
    if (view === "chart") visit.remember({ x: across.value, y: up.value || null });
    redraw(body, !rows.length ? notice("No rows. Check the query's filters.") : view === "chart" ? [h(".row", across, up), drawn(records, across.value, up.value)] : listed(records));
  };
  /** @type {(view: string) => void} */
  const choose = (view) => {
    visit.remember({ view: view === "chart" ? view : null });
    show(view);
  };
  show(visit.parameters.view);
  const note = `${count(rows.length)} rows in ${duration(took)}`;
  const files = ["csv", "json", "parquet"].map((format) => action(format === "parquet" ? "Parquet" : format.toUpperCase(), () => save(format)));
  return [h(".row", select("View", [["table", "Table"], ["chart", "Chart"]], visit.parameters.view ?? "table", choose), h("span.quiet.grow", note), "Download", files), body];
}
