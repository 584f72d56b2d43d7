import { link, open, traceLink } from "../api.js";
import { badge, failure, fill, h, notice, select } from "../dom.js";
import { withRange } from "../filters.js";
import { labelForm, sendLabel, traceView } from "./trace.js";

/** @import { Visit } from "../api.js" */
/** @import { Child, Option } from "../dom.js" */
/** @import { QueuedTask, Trace } from "../types.js" */
/** @import { OnLabel } from "./trace.js" */

/** @type {Option[]} */
const SHARES = [["", "The most telling sample"], ["0", "No sample"], ["0.02", "Sample 2%"], ["0.1", "Sample 10%"], ["1", "Every task"]];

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
    h("span.quiet", h("kbd", "y"), " succeeded, ", h("kbd", "n"), " failed, ", h("kbd", "c"), " comment, ", h("kbd", "j"), " next, ", h("kbd", "k"), " back"));
  /** @type {() => HTMLElement} */
  const empty = () => h(".card", notice(h("p", "Nothing is waiting for review."), h("a", { href: link("review", { since: "", share: 1, name }) }, "Review every unlabelled task")));
  return withRange(visit, (range, since, status) => [
    controls(range),
    visit.live(() => visit.get("jobs/review_queue", { since, share: share || null, name }), (queue) => (queue.length ? desk(visit, queue, name, status.may_write) : empty())),
  ]);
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
    moveTo(position + 1);
  };
  /** @type {(next: number) => void} */
  const moveTo = (next) => {
    position = Math.max(0, Math.min(queue.length, next));
    const task = queue[position];
    if (!task) {
      const again = h("button", { onclick: () => saves.then(() => unsaved.hasChildNodes() || open(location.hash)) }, "Look for more");
      return fill(element, h(".card", notice(h("p", `That was the last of this batch. You labelled ${labels.size} of its ${queue.length}.`), again)));
    }
    const isRandom = task.sample === "random";
    const place = h(".card.row.place", h("b", `${position + 1} of ${queue.length}`), h("span.grow", isRandom ? whyDrawn(task, queue, labels) : `Why: ${task.reason}. This label enters no rate.`),
      labels.has(task.trace_id) && ["Your label: ", badge(labels.get(task.trace_id) ? "succeeded" : "failed")],
      h("button", { onclick: () => moveTo(position - 1) }, "Back"), h("button", { onclick: () => moveTo(position + 1) }, "Next"), h("a", { href: traceLink(task.trace_id) }, "Open"));
    /** @type {(trace: Trace) => Child} */
    const show = (trace) => traceView(trace, { hidesOutcome: isRandom, actions: labelForm(onlabel, mayWrite, ["y", "n"]) });
    fill(element, place, visit.live(() => visit.get(`traces/${encodeURIComponent(task.trace_id)}`), show));
  };

  // The buttons come with the task, so a key cannot label what nobody has seen.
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
  addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLElement && event.target.matches("input, select")) {
      if (["Enter", "Escape"].includes(event.key)) event.target.blur();
    } else if (Object.hasOwn(keys, event.key) && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) {
      event.preventDefault();
      keys[event.key]();
    }
  }, { signal: visit.signal });
  moveTo(0);
  return h("div", unsaved, element);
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
  const advice = needed > 0 ? ` About ${needed} more would bring the agent's interval to 10 points.` : "";
  return `Why: sampled at random, so do not skip it. Earlier scores are hidden, so that they do not sway you.${advice}`;
}
