import { link, query, request } from "../api.js";
import { badge, card, download, fields, h, notice, table } from "../dom.js";
import { cell, time } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child, Column } from "../dom.js" */
/** @import { Json, Panel, Records, ScheduledRun } from "../types.js" */

/** @type {Record<string, string>} */
const FILES = { html: "HTML", markdown: "Markdown", csv: "CSV", json: "JSON" };

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function reports(visit) {
  const { schedule, due, show, ...period } = visit.parameters;
  /** @type {(label: string, name: string, type: string, value?: string) => HTMLElement} */
  const field = (label, name, type, value = period[name]) => h("label", label, h("input", { name, type, value, placeholder: name === "week" && "2026-W45" }));
  /** @type {(event: SubmitEvent) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    const given = Object.fromEntries(fields(form).filter(([, value]) => value));
    location.hash = link("reports", { ...given, week: given.since || given.until ? null : given.week, show: 1 });
  };
  const form = h("form.row", { onsubmit }, field("Week", "week", "week"), field("or from", "since", "date"), field("up to", "until", "date"),
    field("Time zone", "timezone", "text", period.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone), h("button.primary", "Show the cost report"));
  const isStored = schedule && due;
  const path = isStored ? `results/${encodeURIComponent(schedule)}/${encodeURIComponent(due)}?` : `report?${query(period)}&`;
  return [form, (isStored || show) && shown(visit, path), visit.live(() => visit.get("results"), stored, 15)];
}

/**
 * @param {Visit} visit
 * @param {string} path
 * @returns {HTMLElement}
 */
function shown(visit, path) {
  /**
   * A scheduled job has rows, where a report has a page.
   * @type {() => Promise<{ page: string } | Records>}
   */
  const load = async () => {
    const response = await request(`${path}format=html`, { signal: visit.signal });
    return response.headers.get("content-type")?.startsWith("text/html") ? { page: await response.text() } : response.json();
  };
  return visit.live(load, (result) => {
    if (!("page" in result)) {
      /** @type {Column<Json[]>[]} */
      const columns = result.columns.map((name, index) => [name, (row) => cell(row[index])]);
      return card("Result", table(columns, result.rows));
    }
    const { page } = result;
    /** @type {(format: string) => HTMLElement} */
    const save = (format) => format === "html"
      ? h("button", { onclick: () => download("report.html", new Blob([page])) }, FILES.html)
      : h("a", { href: `api/v1/${path}format=${format}`, download: `report.${format === "markdown" ? "md" : format}` }, FILES[format]);
    return h(".card", h(".row", h("span.grow"), "Download", Object.keys(FILES).map(save)), h("iframe", { title: "Cost report", sandbox: "", srcdoc: page }));
  }, null, "Adding up the period…");
}

/**
 * @param {Panel<ScheduledRun>} runs
 * @returns {HTMLElement}
 */
function stored({ rows }) {
  if (!rows.length) return card("Scheduled runs", notice("Nothing is scheduled yet. Add a ", h("code", "[[schedule]]"), " to the configuration to have reports stored here and sent on. With no week chosen above, the report is for the last whole one."));
  return card("Scheduled runs", table([
    ["Due", (run) => h("a", { href: link("reports", { schedule: run.schedule, due: run.due_at }) }, time(run.due_at)), "plain"],
    ["Schedule", (run) => run.schedule],
    ["Analysis", (run) => run.analysis],
    ["Result", (run) => (run.error ? [badge("failed"), " ", run.error] : run.summary)],
  ], rows));
}
