import { link, mayCurate, send, traceLink } from "../api.js";
import { COLOURS, chart, line, panel, rule } from "../charts.js";
import { action, badge, card, definitions, h, notice, select, table } from "../dom.js";
import { condition, explained } from "../explanation.js";
import { cell, time, withLocalTimes } from "../format.js";

/** @import { Layout } from "plotly.js" */
/** @import { Visit } from "../api.js" */
/** @import { Axis } from "../charts.js" */
/** @import { Child, Option } from "../dom.js" */
/** @import { Alert, DriftAlert, Timestamp } from "../types.js" */

const HOUR = 3_600_000;
/** The server gives no more. */
const MOST_ALERTS = 500;
/** @type {Option[]} */
const SILENCES = [["1h", "for an hour"], ["4h", "for 4 hours"], ["1d", "for a day"], ["7d", "for a week"]];
/** @type {Partial<Record<string, Axis>>} */
const AXES = { cost: { tickprefix: "$" }, latency: { ticksuffix: " ms", tickformat: ",.0f" } };

/**
 * @param {Alert} alert
 * @returns {alert is DriftAlert}
 */
const isDrift = (alert) => alert.name === "drift";

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function alerts(visit) {
  const length = select("Length of the silence", SILENCES, "4h");
  /** @type {(data: { all: Alert[], mayDecide: boolean }) => Child} */
  const show = ({ all, mayDecide }) => {
    if (!all.length) return card(null, notice("No alert has fired in the last week. Drift needs a day of history, and receivers are set under ", h("code", "[alerts]"), " in the configuration."));
    const sorted = all.toSorted((a, b) => a.state.localeCompare(b.state));
    const { id } = visit.parameters;
    const chosen = sorted.find((alert) => id == null || String(alert.id) === id);
    const list = table([
      ["State", (alert) => [badge(alert.state), alert.silenced_until && [" ", badge("silenced")], alert.is_accepted && [" ", badge("accepted")]]],
      ["Alert", (alert) => h("a", { href: visit.link({ id: alert.id }) }, `${alert.name} ${alert.id}`), "plain"],
      ["What is wrong", (alert) => withLocalTimes(alert.summary)],
      ["Fired", (alert) => time(alert.fired_at), "plain"],
      ["Resolved", (alert) => time(alert.resolved_at), "plain"],
    ], sorted, "stacked");
    const older = all.length === MOST_ALERTS && h("p.quiet", `These are the newest ${MOST_ALERTS}. `, h("a", { href: link("sql", { q: "SELECT * FROM alerts ORDER BY id DESC" }) }, "List them all"));
    const listed = card("Firing, and resolved in the last week", list, older);
    if (!chosen) return [card(null, notice(`Alert ${id} is not among those of the last week.`)), listed];
    list.querySelectorAll("tbody tr")[sorted.indexOf(chosen)].classList.add("selected");
    return [h(".split", isDrift(chosen) ? series(visit, chosen) : card(`${chosen.name} ${chosen.id}`, h("p", withLocalTimes(chosen.summary)), h("p", whereTo(chosen))), h(".stack", decisions(visit, chosen, mayDecide && length), details(chosen))), isDrift(chosen) && chosen.details.explanation && explained(chosen.details.explanation), listed];
  };
  return visit.live(async () => ({ all: await visit.get("alerts"), mayDecide: mayCurate(await visit.get("status")) }), show, 5);
}

/**
 * @param {Visit} visit
 * @param {Alert} alert
 * @param {HTMLSelectElement | false} length It is false for someone who may decide nothing.
 * @returns {Child}
 */
function decisions(visit, alert, length) {
  const { id, silenced_until: until, is_accepted: isAccepted } = alert;
  const isFiring = alert.state === "firing";
  if (!isFiring && !alert.decisions.length) return null;
  /** @type {(path: string) => Promise<unknown>} */
  const decide = (path) => send("POST", `alerts/${id}/${path}`).then(visit.refresh);
  /** @type {() => Promise<unknown>} */
  const undo = () => Promise.all(alert.decisions.map((decision) => send("DELETE", `decisions/${decision}`))).then(visit.refresh);
  const buttons = length && h(".row",
    isFiring && !until && [action("Silence", () => decide(`silence?for=${length.value}`)), length],
    isFiring && isDrift(alert) && !isAccepted && action("Accept as normal", () => decide("accept")),
    alert.decisions.length > 0 && action("Undo", undo));
  return card(`Alert ${id}`, until && h("p", `It is silenced until ${time(until)}, and sent to nobody.`),
    isAccepted && h("p", "Its values are the new normal, so it resolves at the next check."),
    buttons || h("p.quiet", "Silencing needs the rights text and label."));
}

/**
 * @param {Alert} alert
 * @returns {HTMLElement}
 */
function whereTo({ name, labels }) {
  if (name === "canary_rollback") return h("a", { href: link("canary", { name: labels.canary }) }, "See the canary");
  if (name === "budget") return h("a", { href: link("budgets") }, "See the budgets");
  return labels.trace_id ? h("a", { href: traceLink(labels.trace_id) }, "See the task") : h("a", { href: link("overview", { since: "6h", agent: labels.agent }) }, "See the overview");
}

/**
 * @param {Alert} alert
 * @returns {HTMLElement}
 */
function details({ labels, details: figures, severity, onset }) {
  const scalars = Object.entries(Array.isArray(figures) ? {} : (figures ?? {})).filter(([key, value]) => typeof value !== "object" && !(key in labels) && !["state", "onset", "reason", "incident"].includes(key));
  /** @type {[string, Child][]} */
  const facts = [["severity", severity], ...Object.entries(labels), ["onset", onset && time(onset)]];
  for (const [key, value] of scalars) facts.push([key.replaceAll("_", " "), cell(value)]);
  return card("When it fired", definitions(facts));
}

/**
 * @param {Visit} visit
 * @param {DriftAlert} alert
 * @returns {HTMLElement}
 */
function series(visit, { labels: { agent = "", task_type: ownType, slice, metric }, onset, fired_at: firedAt, resolved_at: resolvedAt, details: figures }) {
  const type = slice ? "(all types)" : ownType;
  const within = slice ? Object.fromEntries([condition(slice)]) : {};
  // The newest tasks have not all ended or been scored, and drift does not count them yet.
  const matured = Math.floor(Date.now() / (HOUR / 4) - 1) * (HOUR / 4);
  const began = Date.parse(onset);
  const ended = Math.min(matured, resolvedAt ? Date.parse(resolvedAt) + 6 * HOUR : Infinity);
  const range = { since: new Date(began - Math.max(24 * HOUR, ended - began)).toISOString(), until: new Date(ended).toISOString() };
  /** @type {(since: Timestamp, until: Timestamp | null) => string} */
  const tasks = (since, until) => link("tasks", { agent, ...within, task_type: type?.startsWith("(") ? null : (type ?? ""), since, until });
  return visit.live(() => visit.get("drift/series", { agent, ...within, task_type: type, metric, ...range }), ({ rows, sql }) => {
    /** @type {Partial<Layout>} */
    const layout = {
      shapes: [rule("x", time(onset)), rule("y", figures.reference, "#94a3b8")],
      annotations: [{ x: time(onset), y: 1, yref: "paper", text: "onset", showarrow: false, xanchor: "left" }],
      xaxis: { type: "date" },
      yaxis: AXES[metric] ?? { tickformat: ".0%" },
    };
    const drawn = rows.length > 0 && chart([line(metric, rows, "value", COLOURS[0], (row) => tasks(row.time, row.until), "time")], layout);
    return panel([agent, slice ?? type, metric].filter(Boolean).join(" · "), { sql, tasks: tasks(onset, resolvedAt), note: `the grey line is the reference; fired ${time(firedAt)}` }, drawn);
  });
}
