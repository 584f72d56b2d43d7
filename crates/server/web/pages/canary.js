import { link } from "../api.js";
import { COLOURS, RED, band, chart, line, panel, rule } from "../charts.js";
import { badge, card, fields, fill, h, notice, table, withCode } from "../dom.js";
import { condition, explained } from "../explanation.js";
import { basis, count, duration, number, percent, successNames, time, usd, withLocalTimes } from "../format.js";

/** @import { Layout } from "plotly.js" */
/** @import { Query, Visit } from "../api.js" */
/** @import { Axis, Series, Source } from "../charts.js" */
/** @import { Child, Column } from "../dom.js" */
/** @import { Format } from "../format.js" */
/** @import { CanaryMetric, CanaryReport, Cause } from "../types.js" */

/** @typedef {[text: string, to: Query]} Suggestion */
/** @typedef {CanaryMetric & { baseline: number, candidate: number }} Measured */

const REPLAYED_AT = [0.1, 0.2, 0.35, 0.5, 0.7];
const MOST_POINTS = 200;
/** @type {Partial<Record<string, Format>>} */
const UNITS = { cost_per_task: usd, cost_per_success: usd, latency: duration, success_rate: percent, reasoning_ratio: percent, runaway_rate: percent };
/** @type {Map<Format, Axis>} */
const AXES = new Map([[usd, { tickprefix: "$" }], [duration, { ticksuffix: " ms", tickformat: ",.0f" }], [percent, { tickformat: ".1~%" }]]);
/** @type {Partial<Record<CanaryMetric["state"], string>>} */
const STATE_COLOURS = { fail: RED, pass: "#0f9f86" };
/** @type {(metric: string) => Format} */
const unit = (metric) => UNITS[metric] ?? number;
/** @type {(name: string) => string} */
const inWords = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function canary(visit) {
  const { name, baseline, candidate } = visit.parameters;
  const isChosen = name || (baseline && candidate);
  return [chooser(visit), isChosen ? verdict(visit) : visit.live(() => suggestions(visit), (links) => card("Canaries", links.length ? links.map(([text, to]) => h("p", h("a", { href: link("canary", to) }, text))) : nothingToCompare()))];
}

/** @type {() => HTMLElement} */
const nothingToCompare = () => notice("A canary compares two releases, and the last week has fewer. Set ", h("code", "service.version"), " on your traces, or name two values of another column above.");

/**
 * The configured canaries, then the newest release against each busy one.
 * @param {Visit} visit
 * @returns {Promise<Suggestion[]>}
 */
async function suggestions(visit) {
  const [{ canaries }, facets] = await Promise.all([visit.get("status"), visit.get("facets", { since: "7d" })]);
  const releases = facets.rows.filter((facet) => facet.name === "release");
  const newest = releases.toSorted((a, b) => Date.parse(b.first_start ?? "") - Date.parse(a.first_start ?? ""))[0];
  /** @type {Suggestion[]} */
  const configured = Object.entries(canaries).map(([name, { baseline, candidate }]) => [`${name}: ${candidate} against ${baseline}`, { name }]);
  /** @type {Suggestion[]} */
  const recent = releases.filter((release) => release !== newest).slice(0, 5).map(({ value }) => [`${newest.value} against ${value}`, { baseline: value, candidate: newest.value }]);
  return [...configured, ...recent];
}

/**
 * @param {Visit} visit
 * @returns {HTMLFormElement}
 */
function chooser(visit) {
  /** @type {(label: string, name: string, placeholder?: string) => HTMLElement} */
  const field = (label, name, placeholder) => h("label", label, h("input", { name, placeholder, size: 12, value: visit.parameters[name], list: `known-${name}` }));
  const known = h("span", { hidden: true });
  /** @type {() => Promise<void>} */
  const onfocusin = async () => {
    if (known.hasChildNodes()) return;
    const { rows } = await visit.get("facets", { since: "7d" }).catch(() => ({ rows: [] }));
    /** @type {(name: string, facet: string) => HTMLElement} */
    const offer = (name, facet) => h("datalist", { id: `known-${name}` }, rows.filter((row) => row.name === facet).map(({ value }) => h("option", { value })));
    const arms = visit.parameters.column ?? "release";
    fill(known, offer("baseline", arms), offer("candidate", arms), offer("agent", "agent"));
  };
  /** @type {(event: SubmitEvent) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    visit.go(Object.fromEntries(fields(form).map(([name, value]) => [name, value.trim() || null])));
  };
  const configured = visit.parameters.name && h("a.badge", { href: visit.link({ name: null }), title: "Remove" }, `settings of the canary ${visit.parameters.name} ×`);
  const form = h("form.row", { onsubmit, onfocusin }, configured, field("Baseline", "baseline"), field("Candidate", "candidate"), field("Column", "column", "release"), field("Agent", "agent", "all"), field("Only", "where", "task_type=refund"), field("Since", "since", "its first task"), h("button.primary", "Compare"), known);
  return form;
}

/**
 * @param {Visit} visit
 * @returns {Child}
 */
function verdict(visit) {
  /** @type {(more?: Query) => Promise<CanaryReport>} */
  const ask = (more) => visit.get("canary/preview", { ...visit.parameters, ...more });
  /** @type {CanaryReport[]} */
  const seen = [];
  const slowerParts = h(".stack");
  /** @type {() => Promise<CanaryReport>} */
  const load = async () => {
    const report = await ask();
    if (seen.at(-1)?.candidate_tasks !== report.candidate_tasks) seen.push(report);
    if (seen.length > MOST_POINTS) seen.splice(1 + Math.floor(Math.random() * (MOST_POINTS - 2)), 1);
    return report;
  };
  /** @type {(report: CanaryReport) => Promise<CanaryReport[]>} */
  const replay = async ({ steps, as_of: end }) => {
    const from = Date.parse(steps[0]?.start);
    const to = Date.parse(end);
    const reports = [];
    for (const share of from < to ? REPLAYED_AT : []) reports.push(await ask({ until: new Date(from + share * (to - from)).toISOString() }));
    return reports;
  };
  /** @type {(report: CanaryReport) => Child} */
  const show = (report) => {
    // The slower parts wait for the verdict, and then for each other.
    if (!slowerParts.hasChildNodes()) {
      const explaining = ask({ explain: true });
      const replayed = explaining.catch(() => {}).then(() => replay(report));
      const first = [explaining];
      fill(slowerParts,
        visit.live(() => first.pop() ?? ask({ explain: true }), causes, 30, "Looking for causes…"),
        visit.live(async () => [...(await replayed), ...seen], narrowing, 5, "Replaying the rollout…"));
    }
    return summary(report);
  };
  return [visit.live(load, show, 5), slowerParts];
}

/** @type {(report: CanaryReport, more?: Query, arm?: string) => string} */
const tasksOf = ({ request, steps, candidate }, more, arm = candidate) => link("tasks", { since: steps[0]?.start ?? "", agent: request.agent, ...Object.fromEntries((request.where ?? []).map(condition)), [request.column ?? "release"]: arm, ...more });
/** @type {(report: CanaryReport, name: string, note?: string) => Source} */
const source = (report, name, note) => ({ sql: report.sql[name], runs: false, tasks: tasksOf(report), note });

/**
 * @param {CanaryReport} report
 * @param {string} metric
 * @returns {string}
 */
function nameOf(report, metric) {
  const { rate, cost } = successNames([report.basis]);
  return { success_rate: rate, cost_per_success: cost }[metric] ?? inWords(metric);
}

/**
 * @param {CanaryMetric} metric
 * @returns {metric is Measured}
 */
const isMeasured = (metric) => metric.baseline != null && metric.candidate != null;

/**
 * @param {CanaryReport} report
 * @returns {Child}
 */
function summary(report) {
  const needed = report.tasks_needed != null && ` About ${count(report.tasks_needed)} more are needed.`;
  const measured = report.metrics.filter(isMeasured);
  /** @type {(heading: string, column: "baseline" | "candidate" | "low" | "high" | "margin") => Column<CanaryMetric>} */
  const value = (heading, column) => [heading, (metric) => unit(metric.metric)(metric[column]), "number"];
  /** @type {Column<CanaryMetric>[]} */
  const columns = [["Metric", (metric) => nameOf(report, metric.metric)], ["State", (metric) => badge(metric.state)], value("Baseline", "baseline"), value("Candidate", "candidate"), value("Low", "low"), value("High", "high"), value("Margin", "margin")];
  return [
    h(".card.verdict", h(".row", badge(report.verdict), h("h1", `${report.candidate} against ${report.baseline}`, report.request.agent && `, for ${report.request.agent}`, report.request.where?.map((text) => `, where ${text}`))), report.reasons.map((reason) => h("p", withCode(withLocalTimes(reason)))),
      h("p.quiet", `${count(report.candidate_tasks)} candidate and ${count(report.baseline_tasks)} baseline tasks are mature, as of ${time(report.as_of)}.`, needed, report.basis && ` Success: ${basis(report.basis)}.`)),
    measured.length > 0 && h(".grid.wide",
      panel("Each interval against its margin", source(report, "sums", "the red mark is the margin"), intervals(report, measured)),
      panel("Metrics", source(report, "sums", "weighted to the baseline's mix, and capped"), table(columns, report.metrics, "stacked"))),
    report.slices.length > 0 && slices(report),
  ];
}

/**
 * @param {CanaryReport} report
 * @returns {HTMLElement}
 */
function slices(report) {
  return card("Agents and task types that are harmed, or look it", table([
    ["State", (slice) => badge(slice.state)],
    ["Slice", ({ agent, task_type: type }) => h("a", { href: tasksOf(report, { ...(agent != null && { agent }), task_type: type }) }, [agent, type].filter(Boolean).join(" · ") || "(no agent)")],
    ["Metric", (slice) => nameOf(report, slice.metric)],
    ["Baseline", (slice) => unit(slice.metric)(slice.baseline), "number"],
    ["Candidate", (slice) => unit(slice.metric)(slice.candidate), "number"],
  ], report.slices, "stacked"));
}

/**
 * Metrics have different units, so each is drawn in multiples of its own margin.
 * @param {CanaryReport} report
 * @param {Measured[]} metrics
 * @returns {HTMLElement}
 */
function intervals(report, metrics) {
  /** @type {(metric: Measured, value: number | null) => number | null} */
  const scaled = (metric, value) => (value == null || metric.margin == null ? null : (value - metric.baseline) / (metric.margin - metric.baseline));
  /** @type {(value: number | null) => number | null} */
  const within = (value) => value == null ? null : Math.max(-4, Math.min(6, value));
  /** @type {Series[]} */
  const traces = metrics.flatMap((metric) => {
    /** @type {Series} */
    const common = { showlegend: false, hoverinfo: "text", text: `${unit(metric.metric)(metric.low)} to ${unit(metric.metric)(metric.high)}` };
    const y = metrics.indexOf(metric);
    const color = STATE_COLOURS[metric.state] ?? "#64748b";
    /** @type {(...values: (number | null)[]) => Series} */
    const at = (...values) => ({ x: values.map((value) => within(scaled(metric, value))), y: values.map(() => y), customdata: values.map(() => tasksOf(report)) });
    return [{ ...common, ...at(metric.low, metric.high), mode: "lines", line: { color, width: 4 } }, { ...common, ...at(metric.candidate), mode: "markers", marker: { color, size: 11 } }];
  });
  return chart(traces, {
    shapes: [rule("x", 0, "#94a3b8"), rule("x", 1)],
    xaxis: { range: [-4.2, 6.2], tickvals: [-3, 0, 1, 5], ticktext: ["better", "baseline", "<br>margin", "worse"], tickangle: 0 },
    yaxis: { range: [metrics.length - 0.5, -0.5], tickvals: metrics.map((_, index) => index), ticktext: metrics.map((metric) => nameOf(report, metric.metric).replaceAll("<", "&lt;")) },
  });
}

/**
 * @param {CanaryReport[]} reports There is at least one, and the latest is last.
 * @returns {HTMLElement}
 */
function narrowing(reports) {
  const last = reports[reports.length - 1];
  return h(".grid", last.metrics.filter((metric) => metric.low != null).map(({ metric, margin, baseline }) => {
    const rows = reports.flatMap((report) => {
      const then = report.metrics.find((own) => own.metric === metric);
      return then?.low == null ? [] : [{ until: report.as_of, ...then }];
    });
    const traces = [...band(rows, COLOURS[0]), line("candidate", rows, "candidate", COLOURS[0], (row) => tasksOf(last, { until: row.until }))];
    /** @type {Partial<Layout>} */
    const layout = { shapes: [rule("y", baseline, "#94a3b8"), rule("y", margin)], xaxis: { type: "date" }, yaxis: AXES.get(unit(metric)) };
    return panel(`${nameOf(last, metric)} over the rollout`, source(last, "sums"), chart(traces, layout));
  }));
}

/**
 * A column's name says what its unit is.
 * @param {string} name
 * @param {Cause} row
 * @returns {Format}
 */
function causeFormat(name, row) {
  if (/usd$/.test(name)) return usd;
  if (/rate$|share|within$|^extra|^weight/.test(name)) return percent;
  return /^(baseline|candidate|contribution)$/.test(name) ? unit(row.metric ?? "") : number;
}

/**
 * The filter for the tasks behind a cell, if its column has one.
 * @param {string} name
 * @param {string | null} value
 * @returns {Query | null}
 */
function causeFilter(name, value) {
  if (value === "(abandoned)") return { state: "abandoned" };
  // Any other name in brackets stands for no one value, so it leads to the tasks that have none.
  const known = value == null || value.startsWith("(") ? "" : value;
  if (name === "task_type") return { task_type: known };
  return name === "error_type" ? { outcome: "failed", error_type: known } : null;
}

/**
 * @param {CanaryReport} report
 * @returns {Child}
 */
function causes(report) {
  /** @type {(name: string, rows: Cause[]) => Column<Cause>} */
  const column = (name, rows) => {
    const isNumber = rows.some((row) => typeof row[name] === "number");
    /** @type {(row: Cause) => Child} */
    const content = (row) => {
      const value = row[name];
      if (typeof value === "number" || (isNumber && value == null)) return causeFormat(name, row)(value);
      const filter = causeFilter(name, value);
      return filter ? h("a", { href: tasksOf(report, filter) }, value ?? "(unknown)") : value;
    };
    return [inWords(name).replace(" usd", ""), content, isNumber ? "number" : ""];
  };
  /** @type {(title: string, name: "task_types" | "error_types" | "tools" | "spend_curve" | "recovery", query?: string) => Child} */
  const part = (title, name, query = name) => {
    const rows = report[name] ?? [];
    return rows.length > 0 && panel(title, source(report, query), table(Object.keys(rows[0]).map((key) => column(key, rows)), rows));
  };
  const tables = [part("Task types", "task_types", "sums"), part("Error types", "error_types"), part("Tools", "tools"), part("Success within a budget", "spend_curve"), part("Recovery from tool errors", "recovery")];
  return [report.explanation && explained(report.explanation), tables.some(Boolean) && h("details", h("summary", "The arms side by side, in tables"), h(".grid.wide", tables))];
}
