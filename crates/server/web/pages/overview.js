import { link } from "../api.js";
import { whatChanged } from "../changes.js";
import { COLOURS, band, chart, line, panel, plain, plotly, withoutLimit } from "../charts.js";
import { cutNote, fill, h, select, table, tile } from "../dom.js";
import { DIMENSIONS, filterBar, momentOf, noTasks, selection } from "../filters.js";
import { basis, count, duration, percent, successNames, time, usd } from "../format.js";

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
  // The lag changes all the time, so its tile is updated by itself.
  const lag = h(".contents");
  /** @type {() => Promise<Figures>} */
  const load = async () => {
    const figures = await visit.get("overview", { ...chosen, by });
    const status = await visit.get("status");
    fill(lag, tile("Ingest lag", duration(1000 * status.lag_seconds), status.kafka_lag != null ? `${count(status.kafka_lag)} records in Kafka` : null, null, status.lag_seconds > 120 ? "bad" : ""));
    return { ...figures, status };
  };
  const changes = h(".contents");
  /** @type {(data: Figures) => Child} */
  const show = (data) => {
    visit.afterLoad();
    const [all] = data.totals.rows;
    changes.hidden = !all;
    if (!all) return noTasks(visit, data.status);
    if (!changes.hasChildNodes()) fill(changes, whatChanged(visit, chosen));
    return [tiles(data, chosen, lag), nextStep(all), charts(data, chosen, by), data.groups && by && groups(data.groups, chosen, by)];
  };
  // It loads while the figures are computed. If it fails, each chart says so.
  plotly().catch(() => {});
  return [bar, changes, visit.live(load, show, 3)];
}

/**
 * What would give the success rate a better basis.
 * @param {Totals} totals
 * @returns {Child}
 */
function nextStep(totals) {
  const review = h("a", { href: link("review") }, "Review some tasks");
  const bases = totals.basis?.split("+") ?? [];
  if (bases.includes("status")) return h("p.quiet", "A wrong answer that ends without an error counts as finished. ", review, ", or ", h("a", { href: link("judges") }, "add a judge"), ", to measure success.");
  if (bases.includes("judged")) return h("p.quiet", "The success rate takes a judge at its word. ", review, " to correct it.");
  return bases.includes("field") && h("p.quiet", "The success rate takes the agent at its word. ", review, " to check it.");
}

/**
 * @param {Figures} figures
 * @param {Address} chosen
 * @param {HTMLElement} lag
 * @returns {HTMLElement}
 */
function tiles({ totals: { rows: [all] }, status }, chosen, lag) {
  /** @type {(more?: Query) => string} */
  const tasks = (more) => link("tasks", { ...chosen, ...more });
  const names = successNames([all.basis]);
  const part = all.rated_tasks < 0.95 * (all.tasks - all.running) ? `, over ${count(all.rated_tasks)} tasks` : "";
  return h(".tiles",
    tile("Tasks", count(all.tasks), `${count(all.running)} running`, tasks()),
    tile(names.rate, percent(all.success_rate), all.low != null ? `${percent(all.low)} to ${percent(all.high)}, ${basis(all.basis)}${part}` : "no outcomes yet", tasks({ outcome: "failed" }), "double"),
    tile("Spend", usd(all.total_usd), all.unpriced_tasks ? `${count(all.unpriced_tasks)} not fully priced` : null, tasks({ sort: "-cost_usd" })),
    tile(names.cost, usd(all.cost_per_success_usd), all.per_success_high != null ? `${usd(all.per_success_low)} to ${usd(all.per_success_high)}, failures included` : "failures included", tasks({ sort: "-cost_usd" })),
    tile("Reasoning ratio", percent(all.reasoning_ratio), "of output tokens", tasks({ sort: "-reasoning_tokens" })),
    tile("Latency", duration(all.p95_ms), "95th percentile", tasks({ sort: "-duration_ms" })),
    tile("Firing alerts", count(status.firing_alerts), null, link("alerts"), status.firing_alerts ? "bad" : ""),
    lag);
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
    // The first points reach back only to the start of the range.
    const since = new Date(Math.max(Date.parse(row.until) - 1000 * seconds, momentOf(chosen.since) || 0)).toISOString();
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
  const withInterval = (group, linkOf) => [...byBasis(group.rows).flatMap((rows) => band(rows, group.colour)), ...linesByBasis(group, "success_rate", linkOf)];
  const titles = successNames(series.rows.map((row) => row.basis));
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
    overTime(titles.rate, "success_rate", rolling, {}, { tickformat: ".0%", hoverformat: ".1%" }, withInterval),
    overTime(titles.cost, "cost_per_success_usd", rolling, { sort: "-cost_usd" }, { tickprefix: "$", hoverformat: ".3r", ...fromZero }, (group, linkOf) => linesByBasis(group, "cost_per_success_usd", linkOf)),
    panel("Tasks by cost", { sql: histogram.sql, tasks: link("tasks", { ...chosen, sort: "-cost_usd" }) }, histogram.rows.length > 0 && chart([bins], { xaxis: { type: "category", tickangle: -45 } })),
    overTime("Closed tasks", "tasks", step, {}, fromZero, columns),
    overTime("Reasoning ratio", "reasoning_ratio", rolling, { sort: "-reasoning_tokens" }, { tickformat: ".0%", hoverformat: ".1%", ...fromZero }),
    overTime("Latency, 95th percentile", "p95_seconds", step, { sort: "-duration_ms" }, { ticksuffix: " s", hoverformat: ".3r", ...fromZero }));
}

/**
 * Runs of points that rest on the same basis and the same judge.
 * @param {SeriesPoint[]} rows
 * @returns {SeriesPoint[][]}
 */
function byBasis(rows) {
  /** @type {SeriesPoint[][]} */
  const runs = [];
  for (const row of rows.filter((point) => point.success_rate != null)) {
    const last = runs.at(-1);
    if (last && last[0].basis === row.basis && last[0].judged_by === row.judged_by) last.push(row);
    else runs.push([row]);
  }
  return runs;
}

/**
 * Figures on different bases are never joined in one line. Beside others, those on status are dotted.
 * @param {Group} group
 * @param {"success_rate" | "cost_per_success_usd"} column
 * @param {LinkOf} linkOf
 * @returns {Series[]}
 */
function linesByBasis({ name, rows, colour }, column, linkOf) {
  const runs = byBasis(rows);
  return runs.map((run, index) => {
    const isStatus = run[0].basis === "status";
    const drawn = line(name, run, column, colour, linkOf);
    const text = isStatus ? "finished without error" : basis(run[0].basis);
    return { ...drawn, text, showlegend: index === runs.length - 1, line: { ...drawn.line, dash: isStatus && runs.length > 1 ? "dot" : "solid" } };
  });
}

/**
 * @param {Panel<Totals>} totals
 * @param {Address} chosen
 * @param {string} by
 * @returns {HTMLElement}
 */
function groups({ rows, sql }, chosen, by) {
  const names = successNames(rows.map((row) => row.basis));
  return panel(`By ${DIMENSIONS[by]?.toLowerCase() ?? by}`, { sql, note: rows.length > 6 && `the charts show the largest 6 of ${rows[0].groups}` }, [table([
    [DIMENSIONS[by] ?? by, (row) => h("a", { href: link("tasks", { ...chosen, [by]: row.name ?? "" }) }, row.name ?? "(unknown)")],
    ["Tasks", (row) => count(row.tasks), "number"],
    [names.rate, (row) => percent(row.success_rate), "number"],
    ["95% interval", (row) => `${percent(row.low)} to ${percent(row.high)}`, "number"],
    ["Basis", (row) => (row.basis === "status" ? "finished without error" : basis(row.basis)), "plain"],
    ["Spend", (row) => usd(row.total_usd), "number"],
    [names.cost, (row) => usd(row.cost_per_success_usd), "number"],
    ["Reasoning ratio", (row) => percent(row.reasoning_ratio), "number"],
    ["Latency, p95", (row) => duration(row.p95_ms), "number"],
  ], rows), cutNote(rows.length, rows[0].groups, h("a", { href: link("sql", { q: withoutLimit(sql) }) }, "List them all"))]);
}
