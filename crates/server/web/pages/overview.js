import { link } from "../api.js";
import { COLOURS, band, chart, line, panel, plain, plotly } from "../charts.js";
import { h, select, table, tile } from "../dom.js";
import { DIMENSIONS, filterBar, noTasks, selection } from "../filters.js";
import { count, duration, percent, time, usd } from "../format.js";

/** @import { Address, Query, Visit } from "../api.js" */
/** @import { Axis, Series } from "../charts.js" */
/** @import { Child, Option } from "../dom.js" */
/** @import { Overview, Panel, SeriesPoint, Status, Totals } from "../types.js" */

/** @typedef {Overview & { status: Status }} Figures */
/** @typedef {{ name: string | null, colour: string, rows: SeriesPoint[] }} Group */
/** @typedef {(row: SeriesPoint) => string} LinkOf */
/** @typedef {(group: Group, linkOf: LinkOf) => Series | Series[]} Draw */

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function overview(visit) {
  const chosen = selection(visit);
  const { by } = visit.parameters;
  /** @type {Option[]} */
  const groupings = Object.entries(DIMENSIONS).map(([name, label]) => [name, `By ${label.toLowerCase()}`]);
  const bar = filterBar(visit, select("Grouping", [["", "No grouping"], ...groupings], by ?? "", (value) => visit.go({ by: value || null })));
  /** @type {() => Promise<Figures>} */
  const load = async () => ({ ...(await visit.get("overview", { ...chosen, by })), status: await visit.get("status") });
  /** @type {(data: Figures) => Child} */
  const show = (data) => {
    visit.afterLoad();
    return data.totals.rows.length ? [tiles(data, chosen), charts(data, chosen, by), data.groups && by && groups(data.groups, chosen, by)] : noTasks(visit, data.status);
  };
  // It loads while the figures are computed. If it fails, each chart says so.
  plotly().catch(() => {});
  return [bar, visit.live(load, show, 3)];
}

/**
 * @param {Figures} figures
 * @param {Address} chosen
 * @returns {HTMLElement}
 */
function tiles({ totals: { rows: [all] }, status }, chosen) {
  /** @type {(more?: Query) => string} */
  const tasks = (more) => link("tasks", { ...chosen, ...more });
  return h(".tiles",
    tile("Tasks", count(all.tasks), `${count(all.running)} running`, tasks()),
    tile("Success rate", percent(all.success_rate), all.low != null ? `${percent(all.low)} to ${percent(all.high)}` : "no outcomes yet", tasks({ outcome: "failed" })),
    tile("Spend", usd(all.total_usd), all.unpriced_tasks ? `${count(all.unpriced_tasks)} not fully priced` : null, tasks({ sort: "-cost_usd" })),
    tile("Cost per success", usd(all.cost_per_success_usd), "failures included", tasks({ sort: "-cost_usd" })),
    tile("Reasoning ratio", percent(all.reasoning_ratio), "of output tokens", tasks({ sort: "-reasoning_tokens" })),
    tile("Latency", duration(all.p95_ms), "95th percentile", tasks({ sort: "-duration_ms" })),
    tile("Firing alerts", count(status.firing_alerts), null, link("alerts"), status.firing_alerts ? "bad" : ""),
    tile("Ingest lag", duration(1000 * status.lag_seconds), status.kafka_lag != null ? `${count(status.kafka_lag)} records in Kafka` : null, null, status.lag_seconds > 120 ? "bad" : ""));
}

/**
 * @param {Overview} overview
 * @param {Address} chosen
 * @param {string | undefined} by
 * @returns {HTMLElement}
 */
function charts({ series, histogram, step_seconds: step, window_seconds: rolling }, chosen, by) {
  const names = [...new Set(series.rows.map((row) => row.name))];
  // By name, so that a group keeps its colour when another overtakes it.
  const groups = names.toSorted().map((name, index) => ({ name, colour: COLOURS[index], rows: series.rows.filter((row) => row.name === name) }));
  /** @type {(seconds: number, more: Query) => LinkOf} */
  const behind = (seconds, more) => (row) => {
    const since = new Date(Date.parse(row.until) - 1000 * seconds).toISOString();
    return link("tasks", { ...chosen, ...(by && { [by]: row.name ?? "" }), since, until: row.until, ...more });
  };
  // At least a few steps wide, so that a first task is a point and not a wall.
  const ends = series.rows.map((row) => Date.parse(row.until));
  const first = Math.min(...ends) - 1000 * step;
  const last = Math.max(...ends);
  /** @type {Axis} */
  const xaxis = { type: "date", range: ends.length ? [Math.min(first, last - 12_000 * step), last + 500 * step].map((ms) => time(1000 * ms)) : undefined };
  /**
   * @param {string} title
   * @param {"success_rate" | "cost_per_success_usd" | "tasks" | "reasoning_ratio" | "p95_seconds"} column
   * @param {number} seconds How far back each point reaches.
   * @param {Query} more
   * @param {Axis} yaxis
   * @param {Draw} [traces] Without it, each group is a line.
   * @returns {HTMLElement}
   */
  const overTime = (title, column, seconds, more, yaxis, traces) => {
    const note = seconds === rolling ? `rolling ${duration(1000 * rolling)}` : `each ${duration(1000 * step)}`;
    const drawn = groups.flatMap((group) => traces?.(group, behind(seconds, more)) ?? line(group.name, group.rows, column, group.colour, behind(seconds, more)));
    const content = series.rows.some((row) => row[column] != null) && chart(drawn, { xaxis, yaxis, barmode: "stack", bargap: 0.1 });
    return panel(title, { sql: series.sql, tasks: link("tasks", { ...chosen, ...more }), note }, content);
  };
  /** @type {Draw} */
  const withInterval = ({ name, rows, colour }, linkOf) => [...band(rows, colour), line(name, rows, "success_rate", colour, linkOf)];
  /** @type {Draw} */
  const columns = ({ name, rows, colour }, linkOf) =>
    ({ type: "bar", name: plain(name), x: rows.map((row) => time(row.time)), y: rows.map((row) => row.tasks), offset: 0, width: 900 * step, marker: { color: colour }, customdata: rows.map(linkOf) });
  /** @type {Series} */
  const bins = {
    type: "bar",
    x: histogram.rows.map((bin) => `< $${bin.to_usd}`).map(plain),
    y: histogram.rows.map((bin) => bin.tasks),
    customdata: histogram.rows.map((bin) => link("tasks", { ...chosen, min_cost: bin.from_usd, max_cost: bin.to_usd })),
  };
  /** @type {Axis} */
  const fromZero = { rangemode: "tozero" };
  return h(".grid",
    overTime("Success rate", "success_rate", rolling, {}, { tickformat: ".0%", hoverformat: ".1%" }, withInterval),
    overTime("Cost per success", "cost_per_success_usd", rolling, { sort: "-cost_usd" }, { tickprefix: "$", hoverformat: ".3r", ...fromZero }),
    panel("Tasks by cost", { sql: histogram.sql, tasks: link("tasks", { ...chosen, sort: "-cost_usd" }) }, histogram.rows.length > 0 && chart([bins], { xaxis: { type: "category", tickangle: -45 } })),
    overTime("Closed tasks", "tasks", step, {}, fromZero, columns),
    overTime("Reasoning ratio", "reasoning_ratio", rolling, { sort: "-reasoning_tokens" }, { tickformat: ".0%", hoverformat: ".1%", ...fromZero }),
    overTime("Latency, 95th percentile", "p95_seconds", step, { sort: "-duration_ms" }, { ticksuffix: " s", hoverformat: ".3r", ...fromZero }));
}

/**
 * @param {Panel<Totals>} totals
 * @param {Address} chosen
 * @param {string} by
 * @returns {HTMLElement}
 */
function groups({ rows, sql }, chosen, by) {
  return panel(`By ${DIMENSIONS[by].toLowerCase()}`, { sql, note: rows.length > 6 && "the charts show the six largest" }, table([
    [DIMENSIONS[by], (row) => h("a", { href: link("tasks", { ...chosen, [by]: row.name ?? "" }) }, row.name ?? "(unknown)")],
    ["Tasks", (row) => count(row.tasks), "number"],
    ["Success rate", (row) => percent(row.success_rate), "number"],
    ["95% interval", (row) => `${percent(row.low)} to ${percent(row.high)}`, "number"],
    ["Spend", (row) => usd(row.total_usd), "number"],
    ["Cost per success", (row) => usd(row.cost_per_success_usd), "number"],
    ["Reasoning ratio", (row) => percent(row.reasoning_ratio), "number"],
    ["Latency, p95", (row) => duration(row.p95_ms), "number"],
  ], rows));
}
