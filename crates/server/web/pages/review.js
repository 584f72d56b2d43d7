import { link, traceLink } from "../api.js";
import { badge, fill, h, notice, select } from "../dom.js";
import { withRange } from "../filters.js";
import { labelForm, sendLabel, traceView } from "./trace.js";

const SHARES = [["0", "No sample"], ["0.02", "Sample 2%"], ["0.1", "Sample 10%"], ["1", "Every task"]];

export default function review(visit) {
  const { share = "0.02", name = "success" } = visit.parameters;
  const controls = (range) => h(".row", range,
    select("Sample", SHARES, share, (value) => visit.go({ share: value })),
    h("label", "Score", h("input", { value: name, size: 14, onchange: ({ target }) => visit.go({ name: target.value || null }) })),
    h("span.quiet", h("kbd", "y"), " succeeded, ", h("kbd", "n"), " failed, ", h("kbd", "c"), " comment, ", h("kbd", "j"), " next, ", h("kbd", "k"), " back"));
  const empty = () => h(".card", notice(h("p", "Nothing is waiting for review."), h("a", { href: link("review", { since: "", share: 1, name }) }, "Review every unlabelled task")));
  return withRange(visit, (range, since, status) => [
    controls(range),
    visit.live(() => visit.get("jobs/review_queue", { since, share, name }), (queue) => (queue.length ? desk(visit, queue, name, status.may_write) : empty())),
  ]);
}

function desk(visit, queue, name, mayWrite) {
  const [element, labels] = [h(".stack"), new Map()];
  let [position, isSaving] = [0, false];

  const onlabel = async (value, comment) => {
    // A key that is held down, or pressed before the task has loaded, must not label what nobody has seen.
    if (isSaving) return;
    const [labelled, { trace_id: id }] = [position, queue[position]];
    isSaving = true;
    await sendLabel(id, name, value, comment).finally(() => (isSaving = false));
    labels.set(id, value);
    if (position === labelled) moveTo(position + 1);
  };
  const moveTo = (next) => {
    position = Math.max(0, Math.min(queue.length, next));
    const task = queue[position];
    if (!task) {
      const again = h("button", { onclick: () => dispatchEvent(new HashChangeEvent("hashchange")) }, "Look for more");
      return fill(element, h(".card", notice(h("p", `That was the last. You labelled ${labels.size} of ${queue.length}.`), again)));
    }
    const place = h(".card.row.place", h("b", `${position + 1} of ${queue.length}`), h("span.grow", `Why: ${task.reason}`),
      labels.has(task.trace_id) && ["Your label: ", badge(labels.get(task.trace_id) ? "succeeded" : "failed")],
      h("button", { onclick: () => moveTo(position - 1) }, "Back"), h("button", { onclick: () => moveTo(position + 1) }, "Next"), h("a", { href: traceLink(task.trace_id) }, "Open"));
    const show = (trace) => traceView(trace, { actions: labelForm(onlabel, mayWrite, ["y", "n"]) });
    fill(element, place, visit.live(() => visit.get(`traces/${encodeURIComponent(task.trace_id)}`), show));
  };

  const press = (button) => element.querySelector(`.label button[name=${button}]`)?.click();
  const keys = { y: () => press("Succeeded"), n: () => press("Failed"), j: () => moveTo(position + 1), k: () => moveTo(position - 1), c: () => element.querySelector(".label input")?.focus() };
  addEventListener("keydown", (event) => {
    if (event.target.matches("input, select")) {
      if (["Enter", "Escape"].includes(event.key)) event.target.blur();
    } else if (Object.hasOwn(keys, event.key) && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) {
      event.preventDefault();
      keys[event.key]();
    }
  }, { signal: visit.signal });
  moveTo(0);
  return element;
}
