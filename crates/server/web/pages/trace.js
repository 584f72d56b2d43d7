import { link, request, traceLink } from "../api.js";
import { conversationCard, messageBlock } from "../conversation.js";
import { badge, card, definitions, failure, fill, h, table, tile } from "../dom.js";
import { cell, count, duration, keepDigits, outcome, taskCost, time, usd } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Json, Message, Sample, Score, Span, Status, Task, Trace, Usage } from "../types.js" */

/** @typedef {(value: number, comment: string) => Promise<unknown>} OnLabel */

const ROWS_AT_ONCE = 500;
const MOST_INDENTS = 12;
const SUCCESS_SOURCES = { score: "a score", field: "the application", status: "the status alone", abandoned: "its silence" };
/** @type {("release" | "environment" | "user_id" | "session_id" | "task_key")[]} */
const FILTERS = ["release", "environment", "user_id", "session_id", "task_key"];
/** @type {(keyof Usage)[]} */
const TOKENS = ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"];

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function trace(visit) {
  const id = visit.parameters.id ?? "";
  /** @type {() => Promise<[Trace, Status]>} */
  const load = () => Promise.all([visit.get(`traces/${encodeURIComponent(id)}`), visit.get("status")]);
  const content = h(".stack");
  /** @type {() => HTMLElement} */
  const reload = () => fill(content, visit.live(load, ([data, status]) => {
    /** @type {OnLabel} */
    const onlabel = (value, comment) => sendLabel({ trace_id: id, name: "success", value, comment, sample: "chosen" }).then(reload);
    return traceView(data, { spanId: visit.parameters.span, onselect: (span) => visit.remember({ span }), actions: labelForm(onlabel, status.may_write) });
  }));
  return reload();
}

/**
 * The server's clock dates the label, so that a wrong one in the browser cannot let an older label win.
 * @param {{ trace_id: string, name: string, value: number, comment: string, sample: Sample }} label
 * @returns {Promise<void>}
 */
export async function sendLabel(label) {
  /** @type {Status} */
  const { now } = await (await request("status")).json();
  const score = { kind: "score", ...label, judge: "human", method: "review", comment: label.comment || undefined, time: now };
  await request("records", { method: "POST", body: JSON.stringify(score) });
}

/**
 * @param {OnLabel} onlabel
 * @param {boolean} mayWrite
 * @param {string[]} [keys] The keys to show on the two buttons.
 * @returns {HTMLElement}
 */
export function labelForm(onlabel, mayWrite, keys = []) {
  if (!mayWrite) return h("span.quiet", "This token only reads, so it cannot label tasks.");
  const comment = h("input", { placeholder: "Comment", "aria-label": "Comment" });
  const problem = h("span");
  /** @type {(text: string, value: number, key: string | undefined) => HTMLElement} */
  const button = (text, value, key) => {
    /** @type {(event: MouseEvent) => void} */
    const onclick = (event) => {
      if (event.detail > 1) return;
      element.disabled = true;
      onlabel(value, comment.value).catch((error) => fill(problem, failure(error))).finally(() => (element.disabled = false));
    };
    const element = h("button", { name: text, onclick }, text, key && [" ", h("kbd", key)]);
    return element;
  };
  return h("span.row.label", comment, button("Succeeded", 1, keys[0]), button("Failed", 0, keys[1]), problem);
}

/**
 * @param {Trace} trace
 * @param {{ spanId?: string, onselect?: (spanId: string) => void, hidesOutcome?: boolean, actions: Child }} options
 * @returns {Child}
 */
export function traceView({ task, spans, scores: allScores, conversation }, { spanId, onselect, hidesOutcome = false, actions }) {
  const scores = hidesOutcome ? [] : allScores;
  const sealed = task?.is_sealed && h("p.quiet", "This task is sealed: its spans have expired or were too many, so those shown may not add up to it.");
  if (spans.length === 0) return [header(task, spans, scores, actions, hidesOutcome), sealed, scores.length > 0 && card("Scores", scoreTable(scores))];
  const detail = h(".card.detail");
  /** @type {(span: Span) => void} */
  const showSpan = (span) => fill(detail, spanDetail(span, scores, conversation.messages));
  const first = spans.find((span) => span.span_id === spanId) ?? spans[0];
  showSpan(first);
  /** @type {(span: Span) => void} */
  const choose = (span) => {
    showSpan(span);
    onselect?.(span.span_id);
  };
  return [header(task, spans, scores, actions, hidesOutcome), sealed, conversationCard(conversation), h(".split", h(".stack", waterfall(spans, first, choose), scores.length > 0 && card("Scores", scoreTable(scores))), detail)];
}

/**
 * @param {Task | null} task
 * @param {Span[]} spans
 * @param {Score[]} scores
 * @param {Child} actions
 * @param {boolean} hidesOutcome
 * @returns {Child}
 */
function header(task, spans, scores, actions, hidesOutcome) {
  const id = h("code.quiet", (task ?? spans[0]).trace_id);
  if (!task) return h(".row", h("h1", spans[0].name ?? "Trace"), id, h("span.quiet", "It shows no agent work, so it is no task."));
  /** @type {(name: (typeof FILTERS)[number]) => Child} */
  const filter = (name) => task[name] != null && h("a.badge", { href: link("tasks", { since: "", [name]: task[name] }) }, `${name.replace(/_id$/, "").replace("_", " ")}: ${task[name]}`);
  const isByAPerson = task.success_source === "score" && scores.some((score) => score.name === "success" && score.judge === "human");
  const source = task.success_source && `from ${isByAPerson ? "a person's label" : SUCCESS_SOURCES[task.success_source]}`;
  // An error passes up through its parents, so the step that failed is the first with none beneath it.
  const failing = failingBranches(spans);
  const failed = spans.find((span, index) => span.status === "error" && !failing.has(index));
  return [
    h(".row", h("h1", [task.agent, task.task_type].filter(Boolean).join(" · ") || "Task"), id, h("span.grow"), actions),
    h(".tiles",
      !hidesOutcome && tile("Outcome", task.success && task.success_source === "status" ? "finished" : outcome(task), [task.error_type, source].filter(Boolean).join("; "), null, task.success === false ? "bad" : ""),
      tile("Cost", taskCost(task), task.unpriced_calls ? `${count(task.unpriced_calls)} calls have no price` : task.model),
      tile("Duration", duration(task.duration_ms), time(task.start_time)),
      task.time_to_first_token_ms != null && tile("First token", duration(task.time_to_first_token_ms), "of the first streamed call"),
      tile("Tokens", `${count(task.input_tokens)} → ${count(task.output_tokens)}`, "input and output"),
      tile("Calls", `${count(task.llm_calls)} + ${count(task.tool_calls)}`, `model and tool; ${count(task.llm_errors + task.tool_errors)} failed`)),
    h(".row", FILTERS.map(filter), failed && h("a", { href: traceLink(task.trace_id, failed.span_id) }, "Go to the first step that failed")),
  ];
}

/**
 * The positions of the spans that have an error somewhere beneath them. Spans come in tree order.
 * @param {Span[]} spans
 * @returns {Set<number>}
 */
function failingBranches(spans) {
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
function waterfall(spans, selected, choose) {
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
  const more = h("button", { onclick: () => extend(ROWS_AT_ONCE) }, "Show more spans");
  /** @type {(rows: number) => void} */
  const extend = (rows) => {
    const from = body.rows.length;
    spans.slice(from, from + rows).forEach((span, index) => body.append(row(span, from + index)));
    more.hidden = body.rows.length === spans.length;
  };
  extend(Math.max(ROWS_AT_ONCE, spans.indexOf(selected) + 1));
  if (selected !== spans[0]) setTimeout(() => body.querySelector(".selected")?.scrollIntoView({ block: "nearest" }));
  /** @type {[text: string, width: number, kind: string][]} */
  const headings = [["Span", 36, ""], ["Timeline", 18, ""], ["Took", 11, "number"], ["Tokens", 20, "number"], ["Cost", 15, "number"]];
  return h(".card.scroll", h("table.spans", h("thead", h("tr", headings.map(([text, width, kind]) => h(`th.${kind}`, { style: `width: ${width}%` }, text)))), body), more);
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
  return h("details", h("summary", `${title}, as recorded`), h("pre", json ? JSON.stringify(json, null, 2) : text));
}

/**
 * @param {Span} span
 * @param {Score[]} scores
 * @param {Message[]} messages
 * @returns {Child}
 */
function spanDetail(span, scores, messages) {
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
    messages.filter((message) => message.span_id === span.span_id).slice(0, ROWS_AT_ONCE).map(messageBlock),
    payload("Input", span.input), payload("Output", span.output), payload("Other text", span.content),
    own.length > 0 && [h("h3", "Scores"), scoreTable(own)],
    attributes("Attributes", span.attributes), payload("Events", span.events), payload("Links", span.links), attributes("Resource", span.resource),
  ];
}

/** @type {(scores: Score[]) => HTMLElement} */
const scoreTable = (scores) => table([
  ["Name", (score) => score.name],
  ["Value", (score) => [score.value, score.label].filter((part) => part != null).map(cell).join(" ")],
  ["Judge", (score) => [score.judge, score.method, score.model, score.sample === "chosen" && "in no rate"].filter(Boolean).join(", ")],
  ["Time", (score) => time(score.time ?? score.received_at), "plain"],
  ["Comment", (score) => score.comment],
], scores);
