import { link, open, query, request } from "../api.js";
import { withoutLimit } from "../charts.js";
import { badge, card, cutNote, download, fields, h, notice, table } from "../dom.js";
import { TIME_ZONE, cell, time } from "../format.js";

/** @import { Address, Visit } from "../api.js" */
/** @import { Child, Column } from "../dom.js" */
/** @import { Json, Panel, Records, ScheduledRun } from "../types.js" */

const DAY = 86_400_000;
/** @type {(date: string | undefined, days: number) => string | undefined} */
const shifted = (date, days) => (/^\d{4}-\d\d-\d\d$/.test(date ?? "") ? new Date(Date.parse(date ?? "") + days * DAY).toISOString().slice(0, 10) : date);
/** @type {Record<string, string>} */
const FILES = { html: "HTML", markdown: "Markdown", csv: "CSV", json: "JSON" };

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function reports(visit) {
  const { schedule, due, ...given } = visit.parameters;
  // The report that the page opens on is of the last seven days, today among them.
  /** @type {Address} */
  const period = { ...(Object.keys(given).length === 0 && { since: shifted(time(1000 * Date.now()).slice(0, 10), -6) }), timezone: TIME_ZONE, ...given };
  /** @type {(label: string, name: string, type: string, value?: string) => HTMLElement} */
  const field = (label, name, type, value = period[name]) => h("label", label, h("input", { name, type, value, placeholder: name === "week" && "2026-W45" }));
  /** @type {(event: SubmitEvent) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    const chosen = Object.fromEntries(fields(form).filter(([, value]) => value));
    // The server leaves `until` out of the period, and people mean their last day to be in it.
    open(link("reports", { ...chosen, until: shifted(chosen.until, 1) }));
  };
  // A week and a pair of dates exclude each other.
  /** @type {(event: Event) => void} */
  const oninput = ({ target }) => {
    if (!(target instanceof HTMLInputElement) || target.name === "timezone") return;
    for (const input of form.querySelectorAll("input")) {
      if (input.name !== "timezone" && (input.name === "week") !== (target.name === "week")) input.value = "";
    }
  };
  const form = h("form.row", { onsubmit, oninput }, field("Week", "week", "week"), field("or from", "since", "date"), field("through", "until", "date", shifted(period.until, -1)),
    field("Time zone", "timezone", "text"), h("button.primary", "Show the cost report"));
  const isStored = schedule && due;
  const path = isStored ? `results/${encodeURIComponent(schedule)}/${encodeURIComponent(due)}?` : `report?${query(period)}&`;
  const title = (isStored ? [schedule, time(due)] : ["report", period.week, period.since, shifted(period.until, -1)]).filter(Boolean).join(" ");
  return [form, shown(visit, path, title), visit.live(() => visit.get("results"), stored, 15)];
}

/**
 * @param {Visit} visit
 * @param {string} path
 * @param {string} title
 * @returns {HTMLElement}
 */
function shown(visit, path, title) {
  const file = title.replaceAll(/[^\w-]/g, "-");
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
      return card(title, table(columns, result.rows));
    }
    const { page } = result;
    /** @type {(format: string) => HTMLElement} */
    const save = (format) => format === "html"
      ? h("button", { onclick: () => download(`${file}.html`, new Blob([page])) }, FILES.html)
      : h("a", { href: `api/v1/${path}format=${format}`, download: `${file}.${format === "markdown" ? "md" : format}` }, FILES[format]);
    return h(".card", h(".row", h("span.grow"), "Download", Object.keys(FILES).map(save)), h("iframe", { title: "Cost report", sandbox: "", srcdoc: page }));
  }, null, "Adding up the period…");
}

/**
 * @param {Panel<ScheduledRun>} runs
 * @returns {HTMLElement}
 */
function stored({ rows, sql }) {
  if (!rows.length) return card("Scheduled runs", notice("Nothing is scheduled yet. Add a ", h("code", "[[schedule]]"), " to the configuration to have reports stored here and sent on."));
  return card("Scheduled runs", table([
    ["Due", (run) => h("a", { href: link("reports", { schedule: run.schedule, due: run.due_at }) }, time(run.due_at)), "plain"],
    ["Schedule", (run) => run.schedule],
    ["Analysis", (run) => run.analysis],
    ["Result", (run) => (run.error ? [badge("failed"), " ", run.error] : run.summary)],
  ], rows, "stacked"), cutNote(rows.length, rows[0].runs, h("a", { href: link("sql", { q: withoutLimit(sql) }) }, "List them all")));
}
