// A trace's spans: as a tree, and one by one.

import { traceLink } from "./api.js";
import { messageList } from "./conversation.js";
import { badge, cutNote, definitions, h, redraw, table, verbatim } from "./dom.js";
import { cell, count, duration, keepDigits, time, usd } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Json, Message, Score, Span, Usage } from "./types.js" */

const ROWS_AT_ONCE = 500;
const MOST_INDENTS = 12;
/** @type {(keyof Usage)[]} */
const TOKENS = ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"];

/**
 * The positions of the spans that have an error somewhere beneath them. Spans come in tree order.
 * @param {Span[]} spans
 * @returns {Set<number>}
 */
export function failingBranches(spans) {
  /** @type {Set<number>} */
  const failing = new Set();
  /** @type {number[]} */
  const path = [];
  spans.forEach((span, index) => {
    path.length = span.depth;
    if (span.status === "error") {
      for (let depth = span.depth - 1; depth >= 0 && !failing.has(path[depth]); depth--) failing.add(path[depth]);
    }
    path.push(index);
  });
  return failing;
}

/**
 * @param {Span[]} spans
 * @param {Span} selected
 * @param {(span: Span) => void} choose
 * @returns {HTMLElement}
 */
export function waterfall(spans, selected, choose) {
  const times = spans.filter((span) => !span.warnings?.includes("future_time")).flatMap((span) => [span.start_time, span.end_time]).filter((moment) => moment != null);
  const start = times.reduce((a, b) => Math.min(a, b), Infinity);
  const end = times.reduce((a, b) => Math.max(a, b), -Infinity);
  /** @type {(moment: number) => number} */
  const at = (moment) => Math.min(100, (100 * (moment - start)) / (end - start || 1));
  const failing = failingBranches(spans);
  const body = h("tbody");
  /** @type {(span: Span, index: number) => HTMLElement} */
  const row = (span, index) => {
    const { call, start_time: from, end_time: to } = span;
    const hasFailed = span.status === "error";
    const isTimed = from != null && to != null;
    const took = isTimed ? (to - from) / 1000 : null;
    const bar = isTimed && h(`.${hasFailed ? "error" : span.kind}`, { style: `left: ${at(from)}%; width: ${at(to) - at(from)}%` });
    /** @type {(event: MouseEvent) => void} */
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      body.querySelector(".selected")?.classList.remove("selected");
      element.classList.add("selected");
      choose(span);
    };
    const mark = (hasFailed || failing.has(index)) && h("span.mark", { title: hasFailed ? "Failed" : "Something beneath it failed" }, hasFailed ? "✕ " : "○ ");
    const classes = [span === selected && "selected", hasFailed ? "failed" : span.role.startsWith("merged") && "uncounted"].filter(Boolean).join(".");
    const element = h(`tr.${classes}`, { onclick },
      h("td", { style: `padding-left: ${8 + 14 * Math.min(span.depth, MOST_INDENTS)}px` }, mark, h("a", { href: traceLink(span.trace_id, span.span_id) }, span.name ?? span.tool ?? span.model ?? span.kind)),
      h("td", h(".lane", bar)),
      h("td.number", duration(took)),
      h("td.number", call && (call.input_tokens ?? call.output_tokens) != null && `${count(call.input_tokens)} → ${count(call.output_tokens)}`),
      h("td.number", call?.price_source && (call.price_source === "unpriced" ? "unpriced" : usd(call.cost_usd))));
    return element;
  };
  const more = h("div");
  /** @type {(rows: number) => void} */
  const extend = (rows) => {
    const from = body.rows.length;
    spans.slice(from, from + rows).forEach((span, index) => body.append(row(span, from + index)));
    redraw(more, cutNote(body.rows.length, spans.length, h("button", { onclick: () => extend(ROWS_AT_ONCE) }, "Show more spans")));
  };
  extend(Math.max(ROWS_AT_ONCE, spans.indexOf(selected) + 1));
  /** @type {[text: string, width: number, kind: string][]} */
  const headings = [["Span", 34, ""], ["Timeline", 14, ""], ["Took", 14, "number"], ["Tokens", 22, "number"], ["Cost", 16, "number"]];
  return h(".card.scroll.tree", h("table.spans", h("thead", h("tr", headings.map(([text, width, kind]) => h(`th.${kind}`, { style: `width: ${width}%` }, text)))), body), more);
}

/**
 * @param {string} text
 * @returns {Json}
 */
function parsed(text) {
  try {
    return JSON.parse(text, keepDigits);
  } catch {
    return null;
  }
}

/**
 * JSON is indented, and anything else is as it is.
 * @param {string} title
 * @param {string | null} text
 * @returns {Child}
 */
function payload(title, text) {
  if (text == null) return null;
  const json = /^\s*[[{]/.test(text) ? parsed(text) : null;
  return h("details", h("summary", `${title}, as recorded`), verbatim(json ? JSON.stringify(json, null, 2) : text));
}

/**
 * @param {Span} span
 * @param {Score[]} scores
 * @param {Message[]} messages
 * @returns {Child}
 */
export function spanDetail(span, scores, messages) {
  const usage = span.call ?? span;
  /** @type {[string, Child][]} */
  const tokens = TOKENS.map((column) => [column.replaceAll("_", " "), usage[column]?.toLocaleString("en-US")]);
  /** @type {(title: string, text: string | null) => Child} */
  const attributes = (title, text) => text && [h("h3", title), definitions(Object.entries(parsed(text) ?? {}).map(([name, value]) => [name, typeof value === "number" ? String(value) : cell(value)]))];
  const own = scores.filter((score) => score.span_id === span.span_id || (score.response_id != null && score.response_id === span.response_id));
  return [
    h(".row", h("h2.grow", span.name ?? span.kind), badge(span.kind), span.status === "error" && badge("error"), h("a", { href: traceLink(span.trace_id, span.span_id) }, h("small", "Link"))),
    definitions([
      ["span", span.span_id], ["started", span.start_time == null ? null : time(span.start_time)], ["agent", span.agent], ["model", span.model], ["tool", span.tool],
      ["error", [span.error_type, span.status_message].filter(Boolean).join(": ")], ...tokens,
      ["cost", span.call?.cost_usd != null ? `${usd(span.call.cost_usd)} (${span.call.price_rule})` : null],
      ["in the totals", span.role], ["delivered", span.copies > 1 ? `${span.copies} times` : null], ["warnings", span.warnings],
    ]),
    messageList(messages.filter((message) => message.span_id === span.span_id)),
    payload("Input", span.input), payload("Output", span.output), payload("Other text", span.content),
    own.length > 0 && [h("h3", "Scores"), scoreTable(own)],
    attributes("Attributes", span.attributes), payload("Events", span.events), payload("Links", span.links), attributes("Resource", span.resource),
  ];
}

/** @type {(scores: Score[]) => HTMLElement} */
export const scoreTable = (scores) => table([
  ["Name", (score) => score.name],
  ["Value", (score) => [score.value, score.label].filter((part) => part != null).map(cell).join(" ")],
  ["Judge", (score) => [score.judge, score.method, score.model, score.sample === "chosen" && "in no rate"].filter(Boolean).join(", ")],
  ["Time", (score) => time(score.time ?? score.received_at), "plain"],
  ["Comment", (score) => score.comment],
], scores);
