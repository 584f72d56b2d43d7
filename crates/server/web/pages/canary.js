import { link } from "../api.js";
import { COLOURS, RED, band, chart, line, panel, rule } from "../charts.js";
import { badge, card, h, notice, table } from "../dom.js";
import { count, duration, number, percent, time, usd } from "../format.js";

const REPLAYED_AT = [0.1, 0.2, 0.35, 0.5, 0.7];
const MOST_POINTS = 200;
const UNITS = { cost_per_task: usd, cost_per_success: usd, latency: duration, success_rate: percent, reasoning_ratio: percent, runaway_rate: percent };
const AXES = new Map([[usd, { tickprefix: "$" }], [duration, { ticksuffix: " ms", tickformat: ",.0f" }], [percent, { tickformat: ".1~%" }]]);
const unit = (metric) => UNITS[metric] ?? number;
const inWords = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

export default function canary(visit) {
  const { name, baseline, candidate } = visit.parameters;
  const isChosen = name || (baseline && candidate);
  return [chooser(visit), isChosen ? verdict(visit) : visit.live(() => suggestions(visit), (links) => card("Canaries", links.length ? links.map(([text, to]) => h("p", h("a", { href: link("canary", to) }, text))) : nothingToCompare()))];
}

const nothingToCompare = () => notice("A canary compares two releases, and the last week has fewer. Set ", h("code", "service.version"), " on your traces, or name two values of another column above.");

/** The configured canaries, then the newest release against each busy one. */
async function suggestions(visit) {
  const [{ canaries }, facets] = await Promise.all([visit.get("status"), visit.get("facets", { since: "7d" })]);
  const releases = facets.rows.filter((facet) => facet.name === "release");
  const newest = releases.toSorted((a, b) => Date.parse(b.first_start) - Date.parse(a.first_start))[0];
  return [
    ...Object.entries(canaries).map(([name, { baseline, candidate }]) => [`${name}: ${candidate} against ${baseline}`, { name }]),
    ...releases.filter((release) => release !== newest).slice(0, 5).map(({ value }) => [`${newest.value} against ${value}`, { baseline: value, candidate: newest.value }]),
  ];
}

function chooser(visit) {
  const field = (label, name, placeholder) => h("label", label, h("input", { name, placeholder, size: 12, value: visit.parameters[name] }));
  const onsubmit = (event) => {
    event.preventDefault();
    visit.go(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value || null])));
  };
  return h("form.row", { onsubmit }, field("Baseline", "baseline"), field("Candidate", "candidate"), field("Column", "column", "release"), field("Agent", "agent", "all"), field("Since", "since", "its first task"), h("button.primary", "Compare"));
}

function verdict(visit) {
  const ask = (more) => visit.get("canary/preview", { ...visit.parameters, ...more });
  const seen = [];
  let first;
  const hasLoaded = new Promise((resolve) => (first = resolve));
  const load = async () => {
    const report = await ask();
    if (seen.at(-1)?.candidate_tasks !== report.candidate_tasks) seen.push(report);
    if (seen.length > MOST_POINTS) seen.splice(1 + Math.floor(Math.random() * (MOST_POINTS - 2)), 1);
    first(report);
    return report;
  };
  // The slower parts wait for the verdict, and then for each other.
  const replayed = hasLoaded.then(async ({ steps, as_of: end }) => {
    const [from, to, reports] = [Date.parse(steps[0]?.start), Date.parse(end), []];
    for (const share of from < to ? REPLAYED_AT : []) reports.push(await ask({ until: new Date(from + share * (to - from)).toISOString() }));
    return reports;
  });
  const afterReplay = replayed.catch(() => {});
  return [
    visit.live(load, summary, 5),
    visit.live(async () => [...(await replayed), ...seen], narrowing, 5, "Replaying the rollout…"),
    visit.live(() => afterReplay.then(() => ask({ explain: true })), causes, 30, "Looking for causes…"),
  ];
}

const tasksOf = ({ request, steps, candidate }, more, arm = candidate) => link("tasks", { since: steps[0]?.start ?? "", agent: request.agent, [request.column ?? "release"]: arm, ...more });
const source = (report, name, note) => ({ sql: report.sql[name], runs: false, tasks: tasksOf(report), note });

function summary(report) {
  const needed = report.tasks_needed != null && ` About ${count(report.tasks_needed)} more are needed.`;
  const measured = report.metrics.filter((metric) => metric.baseline != null && metric.candidate != null);
  const value = (heading, column) => [heading, (metric) => unit(metric.metric)(metric[column]), "number"];
  const columns = [["Metric", (metric) => inWords(metric.metric), "plain"], ["State", (metric) => badge(metric.state)], value("Baseline", "baseline"), value("Candidate", "candidate"), value("Low", "low"), value("High", "high"), value("Margin", "margin")];
  return [
    h(".card.verdict", h(".row", badge(report.verdict), h("h1", `${report.candidate} against ${report.baseline}`)), report.reasons.map((reason) => h("p", reason)),
      h("p.quiet", `${count(report.candidate_tasks)} candidate and ${count(report.baseline_tasks)} baseline tasks are mature, as of ${time(report.as_of)}.`, needed)),
    measured.length > 0 && h(".grid.wide",
      panel("Each interval against its margin", source(report, "sums", "the red mark is the margin"), intervals(report, measured)),
      panel("Metrics", source(report, "sums", "weighted to the baseline's mix, and capped"), table(columns, report.metrics))),
  ];
}

/** Metrics have different units, so each is drawn in multiples of its own margin. */
function intervals(report, metrics) {
  const scaled = (metric, value) => (value == null || metric.margin == null ? null : (value - metric.baseline) / (metric.margin - metric.baseline));
  const within = (value) => value == null ? null : Math.max(-4, Math.min(6, value));
  const traces = metrics.flatMap((metric) => {
    const common = { showlegend: false, hoverinfo: "text", text: `${unit(metric.metric)(metric.low)} to ${unit(metric.metric)(metric.high)}` };
    const [y, color] = [metrics.indexOf(metric), { fail: RED, pass: "#0f9f86" }[metric.state] ?? "#64748b"];
    const at = (...values) => ({ x: values.map((value) => within(scaled(metric, value))), y: values.map(() => y), customdata: values.map(() => tasksOf(report)) });
    return [{ ...common, ...at(metric.low, metric.high), mode: "lines", line: { color, width: 4 } }, { ...common, ...at(metric.candidate), mode: "markers", marker: { color, size: 11 } }];
  });
  return chart(traces, {
    shapes: [rule("x", 0, "#94a3b8"), rule("x", 1)],
    xaxis: { range: [-4.2, 6.2], tickvals: [-3, 0, 1, 5], ticktext: ["better", "baseline", "margin", "worse"], tickangle: 0 },
    yaxis: { range: [metrics.length - 0.5, -0.5], tickvals: metrics.map((_, index) => index), ticktext: metrics.map((metric) => inWords(metric.metric).replaceAll("<", "&lt;")) },
  });
}

function narrowing(reports) {
  const last = reports.at(-1);
  return h(".grid", last.metrics.filter((metric) => metric.low != null).map(({ metric, margin, baseline }) => {
    const rows = reports.map((report) => ({ until: report.as_of, ...report.metrics.find((own) => own.metric === metric) })).filter((row) => row.low != null);
    const traces = [...band(rows, COLOURS[0]), line("candidate", rows, "candidate", COLOURS[0], (row) => tasksOf(last, { until: row.until }))];
    const layout = { shapes: [rule("y", baseline, "#94a3b8"), rule("y", margin)], xaxis: { type: "date" }, yaxis: AXES.get(unit(metric)) };
    return panel(`${inWords(metric)} over the rollout`, source(last, "sums"), chart(traces, layout));
  }));
}

function causes(report) {
  const linked = { task_type: (value) => ({ task_type: value?.startsWith("(") ? "" : (value ?? "") }), error_type: (value) => ({ outcome: "failed", error_type: value.startsWith("(") ? "" : value }) };
  const column = (name, rows) => {
    const isNumber = rows.some((row) => typeof row[name] === "number");
    const write = (row) => (/usd$/.test(name) ? usd : /rate$|share|within$|^extra|^weight/.test(name) ? percent : /^(baseline|candidate)$/.test(name) ? unit(row.metric) : number)(row[name]);
    const text = (row) => (linked[name] ? h("a", { href: tasksOf(report, linked[name](row[name])) }, row[name] ?? "(unknown)") : row[name]);
    return [inWords(name).replace(" usd", ""), isNumber ? write : text, isNumber ? "number" : ""];
  };
  const part = (title, name, query = name) => {
    const rows = report[name] ?? [];
    return rows.length > 0 && panel(title, source(report, query), table(Object.keys(rows[0]).map((key) => column(key, rows)), rows));
  };
  return h(".grid.wide", part("Task types that account for it", "task_types", "sums"), part("Error types", "error_types"), part("Tools", "tools"), part("Success within a budget", "spend_curve"), part("Recovery from tool errors", "recovery"));
}
