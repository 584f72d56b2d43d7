// The time range and the filters, which live in the address.

import { link } from "./api.js";
import { h, notice, redraw, select } from "./dom.js";
import { condition } from "./explanation.js";
import { time } from "./format.js";

/** @import { Address, Visit } from "./api.js" */
/** @import { Child, Option } from "./dom.js" */
/** @import { Facet, Status } from "./types.js" */

/** @type {Record<string, string>} */
export const DIMENSIONS = { agent: "Agent", task_type: "Task type", release: "Release", model: "Model", environment: "Environment" };
/** @type {Option[]} */
const RANGES = [["15m", "Last 15 minutes"], ["1h", "Last hour"], ["6h", "Last 6 hours"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"], ["", "All time"]];
const NOT_FILTERS = ["by", "sort", "offset"];
/** @type {Partial<Record<string, string[]>>} */
const OWN_CONTROLS = { tasks: ["outcome", "q", "text"] };
/** @type {Record<string, number>} */
const MILLISECONDS = { m: 60_000, h: 3_600_000, d: 86_400_000 };
const ANY = "\u0000";
const ANOTHER = "\u0001";

/**
 * The parameters that choose tasks. Without a range, the last day.
 * @param {Visit} visit
 * @returns {Address}
 */
export function selection({ parameters }) {
  const chosen = Object.entries(parameters).filter(([name]) => !NOT_FILTERS.includes(name));
  return { ...(parameters.until == null && { since: "24h" }), ...Object.fromEntries(chosen) };
}

/**
 * A bound of the range in milliseconds, from a time or from an age such as `6h`. It is NaN if there is none.
 * @param {string} [bound]
 * @returns {number}
 */
export function momentOf(bound = "") {
  const age = bound.match(/^(\d+)([mhd])$/);
  return age ? Date.now() - Number(age[1]) * MILLISECONDS[age[2]] : Date.parse(bound);
}

/**
 * @param {Visit} visit
 * @returns {Child}
 */
function range(visit) {
  const { since = "", until } = selection(visit);
  const isPreset = until == null && RANGES.some(([value]) => value === since);
  const bounds = [since, until].map((value, index) => {
    const moment = momentOf(value);
    return h("input", { type: "datetime-local", step: 1, "aria-label": index ? "until" : "since", value: Number.isNaN(moment) ? "" : time(1000 * moment).replace(" ", "T") });
  });
  /** @type {(event: SubmitEvent) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    const [from, to] = bounds.map((input) => input.value && new Date(input.value).toISOString());
    visit.go({ since: from, until: to || null, offset: null });
  };
  const custom = h("form.row", { hidden: isPreset, onsubmit }, bounds[0], "to", bounds[1], h("button", "Apply"));
  /** @type {(value: string) => void} */
  const choose = (value) => {
    if (value === "custom") custom.hidden = false;
    else visit.go({ since: value, until: null, offset: null });
  };
  return [select("Time range", [...RANGES, ["custom", "Custom range"]], isPreset ? since : "custom", choose), custom];
}

/**
 * @param {Visit} visit
 * @param {...Child} more
 * @returns {HTMLElement}
 */
export function filterBar(visit, ...more) {
  const chosen = selection(visit);
  const menus = h("span.row");
  /** @type {(facets: Facet[]) => void} */
  const showMenus = (facets) => redraw(menus, Object.entries(DIMENSIONS).map(([name, label]) => {
    const own = facets.filter((facet) => facet.name === name);
    /** @type {Option[]} */
    const values = own.map(({ value }) => [value, value]);
    if (own.length < own[0]?.all_values) values.push([ANOTHER, `${own.length} of ${own[0].all_values}; type another`]);
    /** @type {(value: string) => void} */
    const choose = (value) => {
      if (value !== ANOTHER) return visit.go({ [name]: value === ANY ? null : value, offset: null });
      showMenus(facets);
      other.value = `${name}=`;
      other.focus();
    };
    return select(label, [[ANY, `${label}: any`], ...values, ["", `${label}: unknown`]], chosen[name] ?? ANY, choose);
  }));
  showMenus([]);
  let hasAsked = false;
  // The values are asked for after the page's own figures. Without them the menus still show what is chosen.
  visit.afterLoad = () => {
    if (hasAsked) return;
    hasAsked = true;
    visit.get("facets", { since: chosen.since, until: chosen.until }).then(({ rows }) => showMenus(rows), () => {});
  };
  const others = Object.entries(chosen).filter(([name]) => !(name in DIMENSIONS) && !["since", "until", ...(OWN_CONTROLS[visit.page] ?? [])].includes(name));
  const chips = others.map(([name, value]) => h("a.badge", { href: visit.link({ [name]: null, offset: null }), title: "Remove" }, `${name}: ${value || "unknown"} ×`));
  const canGroup = visit.page === "overview";
  const hint = `Filter with DIMENSION=VALUE${canGroup ? ", or group with DIMENSION" : ""}, and press Enter`;
  const other = h("input", { "aria-label": "Any dimension", placeholder: "attributes.customer=acme", title: hint, size: 22 });
  /** @type {(event: SubmitEvent) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    const text = other.value.trim();
    if (text.includes("=") || canGroup) other.value = "";
    if (text.includes("=")) visit.go({ ...Object.fromEntries([condition(text)]), offset: null });
    else if (canGroup) visit.go({ by: text || null });
    else other.setCustomValidity(hint);
    other.reportValidity();
  };
  other.addEventListener("input", () => other.setCustomValidity(""));
  return h(".row", range(visit), menus, more, h("form", { onsubmit }, other), chips);
}

/**
 * For a page that examines every task in its range. Unless the address says, the range is one that loads quickly.
 * @param {Visit} visit
 * @param {(range: HTMLSelectElement, since: string | null, status: Status) => Child} show
 * @returns {HTMLElement}
 */
export function withRange(visit, show) {
  return visit.live(() => visit.get("status"), (status) => {
    const since = visit.parameters.since ?? status.quick_range;
    return show(select("Time range", RANGES, since, (value) => visit.go({ since: value })), since || null, status);
  });
}

/**
 * What to do when no task matches.
 * @param {Visit} visit
 * @param {Status} status
 * @returns {HTMLElement}
 */
export function noTasks(visit, status) {
  if (status.has_tasks) {
    const newest = status.newest_task && ` The newest is from ${time(status.newest_task)}.`;
    return h(".card", notice(h("p", "No task matches.", newest), h("a", { href: link(visit.page, { since: "" }) }, "Show all time, without filters")));
  }
  const address = location.href.split("#")[0].replace(/\/$/, "");
  return h(".card", notice(
    h("h1", "No tasks yet"),
    h("p", "Point an agent that is instrumented with OpenTelemetry at this server, and its tasks appear here within seconds."),
    h("pre", `export OTEL_EXPORTER_OTLP_ENDPOINT=${address}`, status.holder && '\nexport OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20TOKEN"'),
    h("p", "Or load a file with ", h("code", "tracelake ingest FILE"), ", or see made-up traffic with ", h("code", "tracelake demo"), "."),
  ));
}
