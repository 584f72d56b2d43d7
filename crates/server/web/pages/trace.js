import { link, traceLink } from "../api.js";
import { conversationCard } from "../conversation.js";
import { badge, card, fill, h, tile } from "../dom.js";
import { count, duration, outcome, taskCost, time } from "../format.js";
import { labelForm, sendLabel } from "../labels.js";
import { failingBranches, scoreTable, spanDetail, waterfall } from "../spans.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { OnLabel } from "../labels.js" */
/** @import { Score, Span, Task, Trace } from "../types.js" */

const SUCCESS_SOURCES = { score: "a score", field: "the application", status: "the status alone", abandoned: "its silence" };
/** @type {("release" | "environment" | "user_id" | "session_id" | "task_key")[]} */
const FILTERS = ["release", "environment", "user_id", "session_id", "task_key"];

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function trace(visit) {
  const id = visit.parameters.id ?? "";
  /** @type {() => Promise<Trace & { mayWrite: boolean }>} */
  const load = async () => {
    const [found, status] = await Promise.all([visit.get(`traces/${encodeURIComponent(id)}`), visit.get("status")]);
    return { ...found, mayWrite: status.may_write };
  };
  /** @type {OnLabel} */
  const onlabel = (value, comment) => sendLabel({ trace_id: id, name: "success", value, comment, sample: "chosen" }).then(visit.refresh);
  let isFirst = true;
  /** @type {(data: Trace & { mayWrite: boolean }) => Child} */
  const show = (data) => {
    if (isFirst && visit.parameters.span) setTimeout(revealSelected);
    isFirst = false;
    return traceView(data, { spanId: visit.parameters.span, onselect: (span) => visit.remember({ span }), actions: labelForm(onlabel, data.mayWrite) });
  };
  return visit.live(load, show, ({ task }) => (task && ["running", "paused"].includes(task.state) ? 2 : null));
}

/** @returns {void} */
function revealSelected() {
  document.querySelector(".spans .selected")?.scrollIntoView({ block: "center" });
}

/**
 * @param {Trace} trace
 * @param {{ spanId?: string, onselect?: (spanId: string) => void, hidesOutcome?: boolean, actions: Child }} options
 * @returns {Child}
 */
export function traceView({ task, spans, scores: allScores, conversation }, { spanId, onselect, hidesOutcome = false, actions }) {
  const scores = hidesOutcome ? [] : allScores;
  const scored = scores.length > 0 && card("Scores", scoreTable(scores));
  const sealed = task?.is_sealed && h("p.quiet", "This task is sealed: its spans have expired or were too many, so those shown may not add up to it.");
  const figures = task && tiles(task, scores, hidesOutcome);
  if (spans.length === 0) return [task && heading(task, actions), figures, sealed, scored];
  const tree = h("div");
  const detail = h(".card.detail");
  /** @type {(span: Span) => void} */
  const choose = (span) => {
    fill(detail, spanDetail(span, scores, conversation.messages));
    onselect?.(span.span_id);
  };
  const first = spans.find((span) => span.span_id === spanId) ?? spans[0];
  fill(detail, spanDetail(first, scores, conversation.messages));
  fill(tree, waterfall(spans, first, choose));
  /** @type {(span: Span) => void} */
  const goTo = (span) => {
    fill(tree, waterfall(spans, span, choose));
    choose(span);
    revealSelected();
  };
  const top = task ? heading(task, actions, failingStep(spans, goTo)) : h(".row", h("h1", spans[0].name ?? "Trace"), h("code.quiet", spans[0].trace_id), h("span.quiet", "It shows no agent work, so it is no task."));
  return [top, sealed, h(".split.even", h(".stack", conversationCard(conversation), figures, scored), h(".stack", tree, detail))];
}

/**
 * An error passes up through its parents, so the step that failed is the first with none beneath it.
 * @param {Span[]} spans
 * @param {(span: Span) => void} goTo
 * @returns {Child}
 */
function failingStep(spans, goTo) {
  const failing = failingBranches(spans);
  const failed = spans.find((span, index) => span.status === "error" && !failing.has(index));
  if (!failed) return null;
  /** @type {(event: MouseEvent) => void} */
  const onclick = (event) => {
    event.preventDefault();
    goTo(failed);
  };
  return [badge("error"), h("a", { href: traceLink(failed.trace_id, failed.span_id), onclick }, "Go to the first step that failed")];
}

/**
 * @param {Task} task
 * @param {Child} actions
 * @param {Child} [toFailure]
 * @returns {Child}
 */
function heading(task, actions, toFailure) {
  /** @type {(name: (typeof FILTERS)[number]) => Child} */
  const filter = (name) => task[name] != null && h("a.badge", { href: link("tasks", { since: "", [name]: task[name] }) }, `${name.replace(/_id$/, "").replace("_", " ")}: ${task[name]}`);
  return [
    h(".row", h("h1", [task.agent, task.task_type].filter(Boolean).join(" · ") || "Task"), h("code.quiet", task.trace_id), h("span.grow"), actions),
    h(".row", FILTERS.map(filter), task.session_id != null && h("a", { href: link("session", { id: task.session_id }) }, "Read the whole session"), toFailure),
  ];
}

/**
 * @param {Task} task
 * @param {Score[]} scores
 * @param {boolean} hidesOutcome
 * @returns {HTMLElement}
 */
function tiles(task, scores, hidesOutcome) {
  const isByAPerson = task.success_source === "score" && scores.some((score) => score.name === "success" && score.judge === "human");
  const source = task.success_source && `from ${isByAPerson ? "a person's label" : SUCCESS_SOURCES[task.success_source]}`;
  return h(".tiles",
    !hidesOutcome && tile("Outcome", task.success && task.success_source === "status" ? "finished" : outcome(task), [task.error_type, source].filter(Boolean).join("; "), null, task.success === false ? "bad" : ""),
    tile("Cost", taskCost(task), task.unpriced_calls ? `${count(task.unpriced_calls)} calls have no price` : task.model),
    tile("Duration", duration(task.duration_ms), time(task.start_time)),
    task.time_to_first_token_ms != null && tile("First token", duration(task.time_to_first_token_ms), "of the first streamed call"),
    tile("Tokens", `${count(task.input_tokens)} → ${count(task.output_tokens)}`, "input and output"),
    tile("Calls", `${count(task.llm_calls)} + ${count(task.tool_calls)}`, `model and tool; ${count(task.llm_errors + task.tool_errors)} failed`));
}
