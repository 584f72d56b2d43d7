import { link, open, traceLink } from "../api.js";
import { badge, failure, fill, h, notice, redraw, select } from "../dom.js";
import { withRange } from "../filters.js";
import { basis, percent } from "../format.js";
import { labelForm, sendLabel } from "../labels.js";
import { traceView } from "./trace.js";

/** @import { Visit } from "../api.js" */
/** @import { Child, Option } from "../dom.js" */
/** @import { OnLabel } from "../labels.js" */
/** @import { Overview, QueuedTask, Totals, Trace } from "../types.js" */

/** @type {Option[]} */
const SHARES = [["", "The best sample"], ["0", "No sample"], ["0.02", "Sample 2%"], ["0.1", "Sample 10%"], ["1", "Every task"]];

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function review(visit) {
  const { share = "", name = "success" } = visit.parameters;
  const score = h("input", { value: name, size: 14, onchange: () => visit.go({ name: score.value || null }) });
  /** @type {(range: HTMLSelectElement) => HTMLElement} */
  const controls = (range) => h(".row", range,
    select("Sample", SHARES, share, (value) => visit.go({ share: value || null })),
    h("label", "Score", score),
    h("span.quiet.keys", h("kbd", "y"), " succeeded, ", h("kbd", "n"), " failed, ", h("kbd", "c"), " comment, ", h("kbd", "j"), " next, ", h("kbd", "k"), " back"),
    h("a", { href: link("tasks", { since: "", labelled: true }) }, "Tasks that are labelled"));
  /** @type {() => HTMLElement} */
  const empty = () => h(".card", notice(h("p", "Nothing is waiting for review."), h("a", { href: link("review", { since: "", share: 1, name }) }, "Review every unlabelled task")));
  return withRange(visit, (range, since, status) => [
    controls(range),
    visit.live(() => visit.get("jobs/review_queue", { since, share: share || null, name }),
      (queue) => (queue.length ? [name === "success" && intervals(visit, queue, since), desk(visit, queue, name, status.may_write)] : empty())),
  ]);
}

/**
 * The success rate of each agent in the queue, with the interval that it had when the review began.
 * @param {Visit} visit
 * @param {QueuedTask[]} queue
 * @param {string | null} since
 * @returns {HTMLElement}
 */
function intervals(visit, queue, since) {
  /** @type {Map<string | null, Totals>} */
  const atFirst = new Map();
  /** @type {(row: Totals) => number} */
  const width = ({ low, high }) => 100 * ((high ?? 1) - (low ?? 0));
  /** @type {(row: Totals, kind: string) => HTMLElement} */
  const bar = (row, kind) => h(kind, { style: `left: ${100 * (row.low ?? 0)}%; width: ${width(row)}%` });
  /** @type {(row: Totals) => HTMLElement} */
  const interval = (row) => {
    // An interval on status is of another figure, and no start for one on labels.
    if (row.basis === "status") return h("div", h("b", row.name ?? "(no agent)"), h(".lane.scale"), h("span.quiet", "Its success is not yet measured."));
    const first = atFirst.get(row.name) ?? row;
    atFirst.set(row.name, first);
    const change = width(first).toFixed(1) === width(row).toFixed(1) ? "" : `, from ${width(first).toFixed(1)} when you began`;
    return h("div", h("b", `${row.name ?? "(no agent)"} ${percent(row.success_rate)}`), h(".lane.scale", bar(first, "div"), bar(row, ".llm")),
      h("span.quiet", `${percent(row.low)} to ${percent(row.high)}: ${width(row).toFixed(1)} points wide${change}, ${basis(row.basis)}`));
  };
  /** @type {(overview: Overview) => Child} */
  const show = ({ groups }) => h(".card.tiles.intervals", groups?.rows.filter((row) => queue.some((task) => task.agent === row.name)).map(interval));
  return visit.live(() => visit.get("overview", { since, by: "agent" }), show, 3, "Estimating success…");
}

/**
 * @param {Visit} visit
 * @param {QueuedTask[]} queue
 * @param {string} name
 * @param {boolean} mayWrite
 * @returns {HTMLElement}
 */
function desk(visit, queue, name, mayWrite) {
  const element = h(".stack");
  /** @type {Map<string, number>} */
  const labels = new Map();
  let position = 0;
  // It stays in view on later tasks, since a save may fail after the reader has moved on.
  const unsaved = h(".stack");
  let saves = Promise.resolve();
  /** @type {Map<string, Promise<Trace>>} */
  const traces = new Map();
  /**
   * The keys that were pressed while a task was on its way.
   * @type {string[] | null}
   */
  let waitingKeys = null;
  const lastVerdict = h("p.quiet", { role: "status" });

  /** @type {(task: QueuedTask) => Promise<Trace>} */
  const traceOf = ({ trace_id: id }) => {
    const trace = traces.get(id) ?? visit.get(`traces/${encodeURIComponent(id)}`);
    traces.set(id, trace);
    trace.catch(() => traces.delete(id));
    return trace;
  };

  /** @type {(label: Parameters<typeof sendLabel>[0]) => void} */
  const save = (label) => {
    labels.set(label.trace_id, label.value);
    saves = saves.then(() => sendLabel(label)).catch((error) => {
      labels.delete(label.trace_id);
      const problem = failure(new Error(`The label for ${label.trace_id} was not saved. ${error.message}`), () => {
        problem.remove();
        save(label);
      });
      unsaved.append(problem);
    });
  };
  /** @type {OnLabel} */
  const onlabel = async (value, comment) => {
    const { trace_id: id, sample } = queue[position];
    save({ trace_id: id, name, value, comment, sample });
    traces.get(id)?.then((trace) => fill(lastVerdict, comparison(trace, name, value)));
    moveTo(position + 1);
  };
  /** @type {(next: number) => void} */
  const moveTo = (next) => {
    position = Math.max(0, Math.min(queue.length, next));
    const task = queue[position];
    waitingKeys = task ? (waitingKeys ?? []) : null;
    if (!task) {
      const again = h("button", { onclick: () => saves.then(() => unsaved.hasChildNodes() || open(location.hash)) }, "Look for more");
      return fill(element, h(".card", notice(h("p", `That was the last of this batch. You labelled ${labels.size} of its ${queue.length}.`), again)));
    }
    const isRandom = task.sample === "random";
    const place = h(".card.row.place", h("b", `${position + 1} of ${queue.length}`), h("span.grow", isRandom ? whyDrawn(task, queue, labels) : `Why: ${task.reason}. This label enters no rate.`),
      labels.has(task.trace_id) && ["Your label: ", badge(labels.get(task.trace_id) ? "succeeded" : "failed")],
      h("button", { onclick: () => moveTo(position - 1) }, "Back"), h("button", { onclick: () => moveTo(position + 1) }, "Next"), h("a", { href: traceLink(task.trace_id) }, "Open"));
    /** @type {(trace: Trace) => Child} */
    const show = (trace) => {
      if (queue[position] !== task) return null;
      setTimeout(() => queue[position] === task && pressWaitingKeys());
      const upcoming = queue.slice(position + 1, position + 2);
      for (const id of traces.keys()) {
        if (![task, ...upcoming].some((kept) => kept.trace_id === id)) traces.delete(id);
      }
      upcoming.forEach(traceOf);
      return traceView(trace, { hidesOutcome: !labels.has(task.trace_id), actions: labelForm(onlabel, mayWrite, ["y", "n"]) });
    };
    /** @type {(error: Error) => never} */
    const dropKeys = (error) => {
      waitingKeys = null;
      throw error;
    };
    redraw(element, place, visit.live(() => traceOf(task).catch(dropKeys), show));
  };

  /** @type {(selector: string) => HTMLElement | null} */
  const find = (selector) => element.querySelector(`.label ${selector}`);
  /** @type {Record<string, () => void>} */
  const keys = {
    y: () => find("button[name=Succeeded]")?.click(),
    n: () => find("button[name=Failed]")?.click(),
    j: () => moveTo(position + 1),
    k: () => moveTo(position - 1),
    c: () => find("input")?.focus(),
  };
  /** @type {(key: string) => void} */
  const press = (key) => (waitingKeys ? void waitingKeys.push(key) : keys[key]());
  /** @type {() => void} */
  const pressWaitingKeys = () => {
    const pressed = waitingKeys ?? [];
    waitingKeys = null;
    pressed.forEach(press);
  };
  addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLElement && event.target.matches("input, select")) {
      if (["Enter", "Escape"].includes(event.key)) event.target.blur();
    } else if (Object.hasOwn(keys, event.key) && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) {
      event.preventDefault();
      press(event.key);
    }
  }, { signal: visit.signal });
  moveTo(0);
  return h("div", unsaved, lastVerdict, element);
}

/**
 * What a judge had said of the task that was just labelled.
 * @param {Trace} trace
 * @param {string} name
 * @param {number} value
 * @returns {string | undefined}
 */
function comparison({ scores }, name, value) {
  const judged = scores.findLast((score) => score.name === name && score.value != null && !["human", "user"].includes(score.judge ?? ""));
  if (!judged) return undefined;
  const passes = (judged.value ?? 0) >= 0.5;
  return `On the task that you labelled last, the judge ${passes === (value === 1) ? "agreed" : "disagreed"} with you: it said ${passes ? "succeeded" : "failed"}. ${judged.comment ?? ""}`;
}

/**
 * @param {QueuedTask} task
 * @param {QueuedTask[]} queue
 * @param {Map<string, number>} labels
 * @returns {string}
 */
function whyDrawn(task, queue, labels) {
  const given = queue.filter((other) => other.agent === task.agent && other.sample === "random" && labels.has(other.trace_id)).length;
  const needed = (task.reviews_needed ?? 0) - given;
  const advice = needed > 0 ? ` About ${needed} more would give the agent a corrected rate with an interval of 10 points.` : "";
  return `Why: sampled at random, so do not skip it. Earlier scores are hidden, so that they do not sway you.${advice}`;
}
