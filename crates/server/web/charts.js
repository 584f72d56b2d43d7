// Charts, drawn by Plotly once it has loaded.

import { link } from "./api.js";
import { failure, fill, h, notice } from "./dom.js";
import { time } from "./format.js";

export const COLOURS = ["#2563eb", "#e0662b", "#0f9f86", "#8b5cf6", "#c9337b", "#8a7a12"];
export const RED = "#c22f2f";

let library;
const drawn = new Set();
const openSql = new Set();

export function plotly() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("The chart library did not load. Reload the page."));
    };
    document.head.append(h("script", { src: "plotly.js", onload: () => resolve(window.Plotly), onerror }));
  });
  return library;
}

/** Plotly reads a few HTML tags, links among them, in any text that it is given. */
export const plain = (text) => String(text ?? "(unknown)").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** A click on a point goes to the address in its `customdata`. */
export function chart(traces, layout = {}, size = "") {
  const element = h(`.chart.${size}`);
  const axis = (own) => ({ gridcolor: "#edf0f5", zeroline: false, fixedrange: true, automargin: true, ...own });
  const whole = {
    margin: { l: 8, r: 8, t: 6, b: 8 },
    font: { family: "system-ui, sans-serif", size: 11, color: "#56657a" },
    colorway: COLOURS,
    showlegend: traces.filter((trace) => trace.showlegend !== false).length > 1,
    legend: { orientation: "h", y: 1, yanchor: "bottom", x: 0, traceorder: "normal" },
    hoverdistance: 60,
    ...layout,
    xaxis: axis({ showgrid: false, ...layout.xaxis }),
    yaxis: axis({ ticklabelstandoff: 6, ...layout.yaxis }),
  };
  const draw = async () => {
    const Plotly = await plotly();
    for (const old of drawn) {
      if (!old.isConnected && drawn.delete(old)) Plotly.purge(old);
    }
    if (!element.isConnected) return;
    drawn.add(element);
    await Plotly.newPlot(element, traces, whole, { displayModeBar: false, responsive: true });
    element.on("plotly_click", ({ points: [{ customdata }] }) => customdata && (location.hash = customdata));
  };
  draw().catch((error) => fill(element, failure(error)));
  return element;
}

/** A line through `rows`, which have a `time` or an `until`. */
export function line(name, rows, column, colour, linkOf, at = "until") {
  const mode = rows.length < 30 ? "lines+markers" : "lines";
  const [x, y] = [rows.map((row) => time(row[at])), rows.map((row) => row[column])];
  return { name: plain(name), x, y, mode, line: { color: colour, width: 2 }, marker: { size: 5 }, customdata: rows.map(linkOf) };
}

/** The area between each row's `low` and `high`. */
export function band(rows, colour, at = "until") {
  const known = rows.filter((row) => row.low != null && row.high != null);
  const edge = (column) => ({ x: known.map((row) => time(row[at])), y: known.map((row) => row[column]), mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false });
  return [edge("low"), { ...edge("high"), fill: "tonexty", fillcolor: `${colour}24` }];
}

export const rule = (axis, value, colour = RED) => {
  const across = axis === "x" ? "y" : "x";
  return { type: "line", [`${axis}0`]: value, [`${axis}1`]: value, [`${across}ref`]: "paper", [`${across}0`]: 0, [`${across}1`]: 1, line: { color: colour, width: 1.5, dash: "dash" } };
};

/** A card that leads to the tasks behind it and shows its SQL. The SQL stays open through updates. */
export function panel(title, { sql, tasks, note, runs = true }, content) {
  const text = h("div", { hidden: !openSql.has(title) }, h("pre", sql), runs && h("a", { href: link("sql", { q: sql }) }, "Open in the editor"));
  const toggle = () => {
    text.hidden = !text.hidden;
    openSql[text.hidden ? "delete" : "add"](title);
  };
  const heading = h(".row", h("h2", title), h("span.quiet.grow", note), tasks && h("a", { href: tasks }, h("small", "Tasks")), h("button.link", { onclick: toggle }, "SQL"));
  return h(".card", heading, content || notice("Nothing here reports this yet. The Doctor page says what is missing."), text);
}
