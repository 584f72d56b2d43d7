import { link, traceLink } from "../api.js";
import { questionAndAnswer } from "../conversation.js";
import { badge, card, h, notice } from "../dom.js";
import { count, duration, outcome, taskCost, time } from "../format.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Transcript } from "../types.js" */

const PAGE = 50;

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function session(visit) {
  const { id = "", offset } = visit.parameters;
  const skipped = Number(offset ?? 0);
  /** @type {(turn: Transcript["turns"][number]) => HTMLElement} */
  const turn = ({ task, ...said }) => h(".card.turn",
    h(".row", h("h2", h("a", { href: traceLink(task.trace_id) }, task.start_time == null ? "Task" : time(task.start_time))), badge(outcome(task)),
      h("span.quiet", [task.agent, task.task_type, duration(task.duration_ms), taskCost(task)].filter(Boolean).join(" · "))),
    questionAndAnswer(said));
  /** @type {(transcript: Transcript) => Child} */
  const show = ({ tasks, turns }) => {
    if (!turns.length) return card(null, notice(`No task has the session ${id}.`));
    const last = skipped + turns.length;
    return [turns.map(turn), h("p.row", h("span.quiet", `Tasks ${skipped + 1} to ${last} of ${count(tasks)}`),
      skipped > 0 && h("a", { href: visit.link({ offset: Math.max(0, skipped - PAGE) || null }) }, "← Earlier"),
      last < tasks && h("a", { href: visit.link({ offset: last }) }, "Later →"))];
  };
  return h(".stack.narrow", h(".row", h("h1", `Session ${id}`), h("a", { href: link("tasks", { since: "", session_id: id }) }, "As a list")),
    visit.live(() => visit.get(`transcripts/${encodeURIComponent(id)}`, { offset }), show, 15));
}
