import { request, traceLink } from "../api.js";
import { chart, plain } from "../charts.js";
import { download, failure, fill, h, notice, select, table } from "../dom.js";
import { cell, count, duration } from "../format.js";

const MOST_ROWS_SHOWN = 1000;
const MOST_SERIES = 12;
const EXAMPLES = {
  "Spend by model": "SELECT model, sum(cost_usd) AS usd\nFROM calls\nWHERE kind = 'llm'\nGROUP BY model\nORDER BY usd DESC NULLS LAST",
  "Success by hour and release": "SELECT date_trunc('hour', start_time) AS hour, release, avg(CAST(success AS DOUBLE)) AS success_rate\nFROM tasks\nWHERE start_time > now() - INTERVAL '2 days'\nGROUP BY ALL\nORDER BY hour",
  "The costliest tasks": "SELECT trace_id, agent, task_type, llm_calls, cost_usd\nFROM tasks\nORDER BY cost_usd DESC NULLS LAST\nLIMIT 20",
  "Errors by tool": "SELECT tool, error_type, count(*) AS errors\nFROM calls\nWHERE kind = 'tool' AND status = 'error'\nGROUP BY ALL\nORDER BY errors DESC",
  "Tasks by an attribute": "SELECT attributes ->> 'tenant' AS tenant, count(*) AS tasks, sum(cost_usd) AS usd\nFROM tasks\nGROUP BY ALL\nORDER BY tasks DESC",
};

export default function sql(visit) {
  const editor = h("textarea.editor", { "aria-label": "SQL", spellcheck: "false", onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run() });
  editor.value = visit.parameters.q ?? Object.values(EXAMPLES)[0];
  const [result, cancel] = [h(".card.result", notice("Run the query to see its rows.")), h("button", { disabled: true, onclick: () => running.abort() }, "Cancel")];
  let running;

  const ask = (text, format, signal) => request("sql", { method: "POST", body: JSON.stringify({ sql: text, format }), signal: AbortSignal.any([signal, visit.signal]) });
  const run = async () => {
    running?.abort();
    const [own, text, started] = [(running = new AbortController()), editor.value, performance.now()];
    visit.remember({ q: text });
    fill(result, notice("Running…"));
    cancel.disabled = false;
    const save = (format) => ask(text, format, own.signal).then(async (response) => download(`result.${format}`, await response.blob()), (error) => result.prepend(failure(error)));
    const content = await ask(text, "table", own.signal).then((response) => response.json()).then(
      (records) => shown(visit, records, performance.now() - started, save),
      (error) => (own.signal.aborted ? notice("Cancelled.") : failure(error)));
    if (running !== own) return;
    fill(result, content);
    cancel.disabled = true;
  };
  const examples = select("Examples", [["", "Examples"], ...Object.keys(EXAMPLES).map((name) => [name, name])], "", (name) => {
    [editor.value, examples.value] = [EXAMPLES[name], ""];
    run();
  });
  const insert = (name) => {
    editor.setRangeText(name, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
  };
  const toolbar = h(".row", h("button.primary", { onclick: run }, "Run"), cancel, examples, h("span.quiet", h("kbd", "Ctrl"), " + ", h("kbd", "Enter"), " runs it. SQL here only reads."));
  // A link from another site must not run a query, so one in the address waits to be run.
  return h(".split.aside", h(".card.scroll.schema", visit.live(() => visit.get("schema"), (columns) => schema(columns, insert))), h(".stack", h(".card", editor, toolbar), result));
}

function schema(columns, insert) {
  const column = ({ column_name: name, data_type: type, description }) => h(".row", { title: description }, h("button.link", { onclick: () => insert(name) }, name), h("span.quiet", type));
  const tables = [...Map.groupBy(columns, (own) => own.table_name)].toSorted(([a], [b]) => (b === "tasks") - (a === "tasks"));
  return h("div", tables.map(([name, own]) => h("details", { open: name === "tasks" }, h("summary", name), h("p.quiet", own[0].table_description), own.map(column))));
}

function shown(visit, records, took, save) {
  const body = h("div");
  const show = (view) => fill(body, !records.rows.length ? notice("No rows. Check the query's filters.") : view === "chart" ? drawn(records) : listed(records));
  const choose = (view) => {
    visit.remember({ view: view === "chart" ? view : null });
    show(view);
  };
  show(visit.parameters.view);
  const note = `${count(records.rows.length)} rows in ${duration(took)}${records.rows.length > MOST_ROWS_SHOWN ? `; the table shows the first ${count(MOST_ROWS_SHOWN)}` : ""}`;
  const files = ["csv", "json", "parquet"].map((format) => h("button", { onclick: () => save(format) }, format === "parquet" ? "Parquet" : format.toUpperCase()));
  return [h(".row", select("View", [["table", "Table"], ["chart", "Chart"]], visit.parameters.view ?? "table", choose), h("span.quiet.grow", note), "Download", files), body];
}

const isNumber = (rows, index) => rows.some((row) => typeof row[index] === "number");

function listed({ columns, rows }) {
  const content = (name, value) => (name.endsWith("trace_id") && value != null ? h("a", { href: traceLink(value) }, cell(value)) : cell(value));
  return table(columns.map((name, index) => [name, (row) => content(name, row[index]), isNumber(rows, index) ? "number" : ""]), rows.slice(0, MOST_ROWS_SHOWN));
}

/** The first column is across. The numbers are up, split by the other text columns. */
function drawn({ columns, rows }) {
  const others = columns.map((_, index) => index).slice(1);
  const [numbers, labels] = [others.filter((index) => isNumber(rows, index)), others.filter((index) => !isNumber(rows, index))];
  if (!numbers.length) return notice("A chart needs a first column to go across, and a later one of numbers.");
  const isLine = isNumber(rows, 0) || rows.some(([x]) => /^\d{4}-\d\d-\d\d(T|$)/.test(x));
  const groups = [...Map.groupBy(rows, (row) => labels.map((index) => cell(row[index])).join(", "))];
  const traces = groups.flatMap(([label, own]) => numbers.map((index) => ({
    ...(isLine ? { mode: "lines+markers" } : { type: "bar" }),
    name: plain([label, (numbers.length > 1 || !label) && columns[index]].filter(Boolean).join(" ")),
    x: own.map(([x]) => (typeof x === "number" ? x : plain(x))),
    y: own.map((row) => row[index]),
    customdata: columns[0].endsWith("trace_id") ? own.map(([id]) => traceLink(id)) : undefined,
  })));
  const omitted = traces.length > MOST_SERIES && h("p.quiet", `Showing ${MOST_SERIES} of ${traces.length} series.`);
  return [chart(traces.slice(0, MOST_SERIES), { showlegend: true, xaxis: isLine ? {} : { type: "category", automargin: false }, margin: { l: 8, r: 8, t: 6, b: 90 } }, "tall"), omitted];
}
