import { link } from "../api.js";
import { COLOURS, band, chart, line, panel, plain, plotly } from "../charts.js";
import { h, select, table, tile } from "../dom.js";
import { DIMENSIONS, filterBar, noTasks, selection } from "../filters.js";
import { count, duration, percent, time, usd } from "../format.js";

export default function overview(visit) {
  const [chosen, by] = [selection(visit), visit.parameters.by];
  const groupings = [["", "No grouping"], ...Object.entries(DIMENSIONS).map(([name, label]) => [name, `By ${label.toLowerCase()}`])];
  const bar = filterBar(visit, select("Grouping", groupings, by ?? "", (value) => visit.go({ by: value || null })));
  const load = async () => ({ ...(await visit.get("overview", { ...chosen, by })), status: await visit.get("status") });
  const show = (data) => {
    visit.afterLoad();
    return data.totals.rows.length ? [tiles(data, chosen), charts(data, chosen, by), data.groups && groups(data.groups, chosen, by)] : noTasks(visit, data.status);
  };
  // It loads while the figures are computed. If it fails, each chart says so.
  plotly().catch(() => {});
  return [bar, visit.live(load, show, 3)];
}

function tiles({ totals: { rows: [all] }, status }, chosen) {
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

function charts({ series, histogram, step_seconds: step, window_seconds: rolling }, chosen, by) {
  const names = [...new Set(series.rows.map((row) => row.name))];
  // By name, so that a group keeps its colour when another overtakes it.
  const groups = names.toSorted().map((name, index) => ({ name, colour: COLOURS[index], rows: series.rows.filter((row) => row.name === name) }));
  const behind = (seconds, more) => (row) => {
    const since = new Date(Date.parse(row.until) - 1000 * seconds).toISOString();
    return link("tasks", { ...chosen, ...(by && { [by]: row.name ?? "" }), since, until: row.until, ...more });
  };
  // At least a few steps wide, so that a first task is a point and not a wall.
  const ends = series.rows.map((row) => Date.parse(row.until));
  const [first, last] = [Math.min(...ends) - 1000 * step, Math.max(...ends)];
  const xaxis = { type: "date", range: ends.length ? [Math.min(first, last - 12_000 * step), last + 500 * step].map((ms) => time(1000 * ms)) : undefined };
  const overTime = (title, column, seconds, more, yaxis, traces) => {
    const note = seconds === rolling ? `rolling ${duration(1000 * rolling)}` : `each ${duration(1000 * step)}`;
    const drawn = groups.flatMap((group) => traces?.(group, behind(seconds, more)) ?? line(group.name, group.rows, column, group.colour, behind(seconds, more)));
    const content = series.rows.some((row) => row[column] != null) && chart(drawn, { xaxis, yaxis, barmode: "stack", bargap: 0.1 });
    return panel(title, { sql: series.sql, tasks: link("tasks", { ...chosen, ...more }), note }, content);
  };
  const withInterval = ({ name, rows, colour }, linkOf) => [...band(rows, colour), line(name, rows, "success_rate", colour, linkOf)];
  const columns = ({ name, rows, colour }, linkOf) =>
    ({ type: "bar", name: plain(name), x: rows.map((row) => time(row.time)), y: rows.map((row) => row.tasks), offset: 0, width: 900 * step, marker: { color: colour }, customdata: rows.map(linkOf) });
  const bins = {
    type: "bar",
    x: histogram.rows.map((bin) => `< $${bin.to_usd}`).map(plain),
    y: histogram.rows.map((bin) => bin.tasks),
    customdata: histogram.rows.map((bin) => link("tasks", { ...chosen, min_cost: bin.from_usd, max_cost: bin.to_usd })),
  };
  const fromZero = { rangemode: "tozero" };
  return h(".grid",
    overTime("Success rate", "success_rate", rolling, {}, { tickformat: ".0%", hoverformat: ".1%" }, withInterval),
    overTime("Cost per success", "cost_per_success_usd", rolling, { sort: "-cost_usd" }, { tickprefix: "$", hoverformat: ".3r", ...fromZero }),
    panel("Tasks by cost", { sql: histogram.sql, tasks: link("tasks", { ...chosen, sort: "-cost_usd" }) }, bins.x.length && chart([bins], { xaxis: { type: "category", tickangle: -45 } })),
    overTime("Closed tasks", "tasks", step, {}, fromZero, columns),
    overTime("Reasoning ratio", "reasoning_ratio", rolling, { sort: "-reasoning_tokens" }, { tickformat: ".0%", hoverformat: ".1%", ...fromZero }),
    overTime("Latency, 95th percentile", "p95_seconds", step, { sort: "-duration_ms" }, { ticksuffix: " s", hoverformat: ".3r", ...fromZero }));
}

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
