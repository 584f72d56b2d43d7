// Charts, drawn by Plotly once it has loaded.

import { link } from "./api.js";
import { failure, fill, h, notice } from "./dom.js";
import { time } from "./format.js";

/** @import { Layout, LayoutAxis, PlotData, Shape } from "plotly.js" */
/** @import { Child } from "./dom.js" */
/** @import { Json, Timestamp } from "./types.js" */

/** @typedef {Partial<PlotData>} Series */
/** @typedef {Partial<LayoutAxis>} Axis */

/**
 * Where a panel's figures come from.
 * @typedef {object} Source
 * @property {string} sql
 * @property {string} [tasks] The address of the tasks behind the figures.
 * @property {Child} [note]
 * @property {boolean} [runs] Whether the SQL runs in the editor as it is.
 */

export const COLOURS = ["#2563eb", "#e0662b", "#0f9f86", "#8b5cf6", "#c9337b", "#8a7a12"];
export const RED = "#c22f2f";

/** @type {Promise<typeof import("plotly.js")> | null | undefined} */
let library;
/** @type {Set<HTMLElement>} */
const drawn = new Set();
/** @type {Set<string>} */
const openSql = new Set();
/**
 * The series that were hidden through a legend, by their page, chart and name.
 * @type {Set<string>}
 */
const hiddenSeries = new Set();
/** A line is broken where this many of its steps pass without a task. */
const LONGEST_GAP = 3;

/** @returns {Promise<typeof import("plotly.js")>} */
export function plotly() {
  library ??= new Promise((resolve, reject) => {
    /** @type {() => void} */
    const onerror = () => {
      library = null;
      reject(new Error("The chart library did not load. Reload the page."));
    };
    document.head.append(h("script", { src: "plotly.js", onload: () => resolve(window.Plotly), onerror }));
  });
  return library;
}

/**
 * Plotly reads a few HTML tags, links among them, in any text that it is given.
 * @type {(text: Json) => string}
 */
export const plain = (text) => String(text ?? "(unknown)").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/**
 * A click on a point goes to the address in its `customdata`.
 * @param {Series[]} traces
 * @param {Partial<Layout>} [layout]
 * @param {"" | "tall"} [size]
 * @returns {HTMLElement}
 */
export function chart(traces, layout = {}, size = "") {
  const element = h(`.chart.${size}`);
  /**
   * Plotly's published types lack `ticklabelstandoff`.
   * @type {(own: Axis & { ticklabelstandoff?: number }) => Axis}
   */
  const axis = (own) => ({ zeroline: false, fixedrange: true, automargin: true, ...own });
  /** @type {Partial<Layout>} */
  const whole = {
    margin: { l: 8, r: 8, t: 6, b: 8 },
    font: { family: "system-ui, sans-serif", size: 11 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    colorway: COLOURS,
    showlegend: traces.filter((trace) => trace.showlegend !== false).length > 1,
    legend: { orientation: "h", y: 1, yanchor: "bottom", x: 0, traceorder: "normal" },
    hoverdistance: 60,
    ...layout,
    xaxis: axis({ showgrid: false, ...layout.xaxis }),
    yaxis: axis({ ticklabelstandoff: 6, ...layout.yaxis }),
  };
  /** @type {() => Promise<void>} */
  const draw = async () => {
    const Plotly = await plotly();
    // The caller has yet to put the element on the page.
    await new Promise((resolve) => setTimeout(resolve));
    for (const old of drawn) {
      if (!old.isConnected && drawn.delete(old)) Plotly.purge(old);
    }
    if (!element.isConnected) return;
    drawn.add(element);
    const place = [location.hash.split("?")[0], [...document.querySelectorAll(".chart")].indexOf(element)];
    /** @type {Series[]} */
    const series = traces.map((trace) => ({ ...trace, visible: hiddenSeries.has(`${place},${trace.name}`) ? "legendonly" : true }));
    const plot = await Plotly.newPlot(element, series, whole, { displayModeBar: false, responsive: true });
    plot.on("plotly_restyle", () => {
      for (const { name, visible } of series) hiddenSeries[visible === "legendonly" ? "add" : "delete"](`${place},${name}`);
    });
    plot.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (customdata) location.hash = String(customdata);
    });
  };
  draw().catch((error) => fill(element, failure(error)));
  return element;
}

/**
 * The stretches of rows between long gaps.
 * @template {{ time?: Timestamp, until: Timestamp }} Row
 * @param {Row[]} rows
 * @returns {Row[][]}
 */
function stretches(rows) {
  /** @type {Row[][]} */
  const all = [];
  for (const [index, row] of rows.entries()) {
    const from = Date.parse(row.time ?? "");
    const gap = index === 0 ? 0 : from - Date.parse(rows[index - 1].until);
    if (index === 0 || gap > LONGEST_GAP * (Date.parse(row.until) - from)) all.push([]);
    all[all.length - 1].push(row);
  }
  return all;
}

/**
 * A line through `rows`, which have a `time` or an `until`.
 * @template {string} Figure
 * @template {{ time?: Timestamp, until: Timestamp } & Record<Figure, number | null>} Row
 * @param {string | null} name
 * @param {Row[]} rows
 * @param {Figure} column
 * @param {string} colour
 * @param {(row: Row) => string} linkOf
 * @param {"time" | "until"} [at]
 * @returns {Series}
 */
export function line(name, rows, column, colour, linkOf, at = "until") {
  const parts = stretches(rows);
  const mode = rows.length < 30 || parts.some((part) => part.length === 1) ? "lines+markers" : "lines";
  const points = parts.flatMap((part) => [...part, null]);
  const x = points.map((row) => row && time(row[at]));
  const y = points.map((row) => row && row[column]);
  return { name: plain(name), legendgroup: plain(name), x, y, mode, line: { color: colour, width: 2 }, marker: { size: 5 }, customdata: points.map((row) => row && linkOf(row)) };
}

/**
 * The area between each row's `low` and `high`.
 * @param {{ time?: Timestamp, until: Timestamp, low: number | null, high: number | null }[]} rows
 * @param {string} colour
 * @returns {Series[]}
 */
export function band(rows, colour) {
  const known = rows.filter((row) => row.low != null && row.high != null);
  // Each stretch is an outline: along its top, and back along its bottom.
  const outlines = stretches(known).map((part) => [...part.map((row) => [time(row.until), row.high]), ...part.map((row) => [time(row.until), row.low]).reverse(), [null, null]]).flat();
  return [{ x: outlines.map(([x]) => x), y: outlines.map(([, y]) => y), mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: `${colour}24`, hoverinfo: "skip", showlegend: false }];
}

/**
 * A dashed line across the whole chart, at a value on one axis.
 * @param {"x" | "y"} axis
 * @param {string | number | null} value
 * @param {string} [colour]
 * @returns {Partial<Shape>}
 */
export function rule(axis, value, colour = RED) {
  /** @type {Partial<Shape>} */
  const dashed = { type: "line", line: { color: colour, width: 1.5, dash: "dash" } };
  if (axis === "x") return { ...dashed, x0: value, x1: value, yref: "paper", y0: 0, y1: 1 };
  return { ...dashed, y0: value, y1: value, xref: "paper", x0: 0, x1: 1 };
}

/**
 * A card that leads to the tasks behind it and shows its SQL. The SQL stays open through updates.
 * @param {string} title
 * @param {Source} source
 * @param {Child} content
 * @returns {HTMLElement}
 */
export function panel(title, { sql, tasks, note, runs = true }, content) {
  const text = h("div", { hidden: !openSql.has(title) }, h("pre", { tabindex: 0 }, sql), runs && h("a", { href: link("sql", { q: sql }) }, "Open in the editor"));
  /** @type {() => void} */
  const toggle = () => {
    text.hidden = !text.hidden;
    openSql[text.hidden ? "delete" : "add"](title);
  };
  const heading = h(".row", h("h2", title), h("span.quiet.grow", note), tasks && h("a", { href: tasks }, h("small", "Tasks")), h("button.link", { onclick: toggle }, "SQL"));
  return h(".card", heading, content || notice("Nothing here reports this yet. The Doctor page says what is missing."), text);
}

/**
 * A panel's SQL, for all of its rows.
 * @type {(sql: string) => string}
 */
export const withoutLimit = (sql) => sql.replace(/\s*LIMIT \d+\s*$/, "");
