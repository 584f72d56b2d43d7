import { link, open, traceLink } from "../api.js";
import { panel } from "../charts.js";
import { action, badge, fill, h, select, table } from "../dom.js";
import { filterBar, noTasks, selection } from "../filters.js";
import { count, duration, outcome, taskCost, time } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child, Column, Option } from "../dom.js" */
/** @import { ListedTask, Panel, Status } from "../types.js" */

const PAGE = 50;
/** @type {Option[]} */
const OUTCOMES = [["", "Outcome: any"], ["succeeded", "Succeeded"], ["failed", "Failed"], ["running", "Running"], ["unknown", "Outcome unknown"]];

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function tasks(visit) {
  const { sort = "-start_time", offset = 0, q, text, id, labelled } = visit.parameters;
  const skipped = Number(offset);
  const words = h("input.grow", { type: "search", placeholder: "An id, or any words", "aria-label": "Search", value: q ?? text });
  const within = select("Search in", [["text", "in everything"], ["q", "in names"]], q ? "q" : "text");
  /** @type {() => Promise<void>} */
  const search = async () => {
    const wanted = words.value.trim();
    const [{ rights }, byId] = await Promise.all([visit.get("status"), wanted && visit.get("tasks", { id: wanted })]);
    if (byId && byId.rows.length) {
      words.value = "";
      open(link("tasks", { id: wanted, since: "" }));
    } else {
      visit.go({ id: null, q: null, text: null, offset: null, [rights.includes("text") ? within.value : "q"]: wanted || null });
    }
  };
  const bar = filterBar(visit, select("Outcome", OUTCOMES, visit.parameters.outcome ?? "", (value) => visit.go({ outcome: value || null, offset: null })));

  /** @type {(heading: string, column: keyof ListedTask) => HTMLElement} */
  const sortable = (heading, column) =>
    h("a", { href: visit.link({ sort: sort === `-${column}` ? column : `-${column}`, offset: null }) }, heading, sort === column && " ↑", sort === `-${column}` && " ↓");
  /** @type {(heading: string, column: "agent" | "task_type" | "release" | "user_id") => Column<ListedTask>} */
  const narrowing = (heading, column) => [sortable(heading, column), (task) => h("span", { title: task[column] }, task[column] ?? "–"), "clipped"];
  /** @type {Column<ListedTask>[]} */
  const columns = [
    [sortable("Started", "start_time"), (task) => h("a", { href: traceLink(task.trace_id) }, task.start_time ? time(task.start_time) : "no time"), "plain"],
    [sortable("Outcome", "success"), (task) => [badge(outcome(task)), " ", h("span.quiet", task.error_type)]],
    narrowing("Agent", "agent"),
    narrowing("Task type", "task_type"),
    narrowing("Release", "release"),
    narrowing("User", "user_id"),
    [sortable("Model calls", "llm_calls"), (task) => count(task.llm_calls), "number"],
    [sortable("Tool calls", "tool_calls"), (task) => count(task.tool_calls), "number"],
    [sortable("Duration", "duration_ms"), (task) => duration(task.duration_ms), "number"],
    [sortable("Cost", "cost_usd"), taskCost, "number"],
    ["Trace", (task) => h("a", { href: traceLink(task.trace_id) }, h("code", task.trace_id.slice(0, 12))), "plain"],
  ];
  /** @type {() => Promise<Panel<ListedTask> | { status: Status }>} */
  const load = async () => {
    const page = await visit.get("tasks", { ...selection(visit), sort, offset });
    return page.rows.length ? page : { status: await visit.get("status") };
  };
  // Counting takes longer than listing, so it follows.
  const total = h("span");
  /** @type {(page: Panel<ListedTask> | { status: Status }) => Child} */
  const show = (page) => {
    visit.afterLoad();
    if ("status" in page) return noTasks(visit, page.status);
    const { rows, sql } = page;
    /** @type {(label: string, to: number) => HTMLElement} */
    const turn = (label, to) => h("a", { href: visit.link({ offset: to || null }) }, label);
    const pages = h("p.row", skipped > 0 && turn("← Previous", Math.max(0, skipped - PAGE)), rows.length > PAGE && turn("Next →", skipped + PAGE));
    const list = table(columns, rows.slice(0, PAGE));
    list.style.maxHeight = "none";
    if (rows.length <= PAGE) fill(total, ` of ${count(skipped + rows.length)}`);
    else visit.get("tasks/count", selection(visit)).then(({ rows: [all] }) => fill(total, ` of ${count(all.tasks)}`), () => fill(total, " of more"));
    return panel("Tasks", { sql, note: [`${skipped + 1} to ${skipped + Math.min(rows.length, PAGE)}`, total] }, [list, pages]);
  };
  return [bar, h("form.row", words, within, action("Search", search), h("a", { href: visit.link({ labelled: true, offset: null }) }, "Only labelled")), visit.live(load, show, skipped === 0 && !text && !id && !labelled ? 1.5 : null)];
}
