// A person's word on a task.

import { request, send } from "./api.js";
import { action, h } from "./dom.js";

/** @import { Sample, Status } from "./types.js" */

/** @typedef {(value: number, comment: string) => Promise<unknown>} OnLabel */

/**
 * The server's clock dates the label, so that a wrong one in the browser cannot let an older label win.
 * @param {{ trace_id: string, name: string, value: number, comment: string, sample: Sample }} label
 * @returns {Promise<void>}
 */
export async function sendLabel(label) {
  /** @type {Status} */
  const { now } = await (await request("status")).json();
  const score = { kind: "score", ...label, judge: "human", method: "review", comment: label.comment || undefined, time: now };
  await send("POST", "records", score);
}

/**
 * @param {OnLabel} onlabel
 * @param {boolean} mayWrite
 * @param {string[]} [keys] The keys to show on the two buttons.
 * @returns {HTMLElement}
 */
export function labelForm(onlabel, mayWrite, keys = []) {
  if (!mayWrite) return h("span.quiet", "This token only reads, so it cannot label tasks.");
  const comment = h("input", { placeholder: "Comment", "aria-label": "Comment", title: "It is saved with the label" });
  /** @type {(text: string, value: number, key: string | undefined) => HTMLElement} */
  const button = (text, value, key) => action([text, key && [" ", h("kbd", key)]], async () => {
    const said = comment.value;
    comment.value = "";
    await onlabel(value, said).catch((error) => {
      comment.value = said;
      throw error;
    });
  }, { name: text });
  return h("span.row.label", comment, button("Succeeded", 1, keys[0]), button("Failed", 0, keys[1]));
}
