// A task's messages, as the server has read them.

import { card, fill, h } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Message, Trace } from "./types.js" */

/** @type {(message: Message) => HTMLElement} */
export const messageBlock = ({ role, kind, text, in_subagent: isNested }) =>
  h("pre", isNested && "[sub-agent] ", h("b", ["text", "tool_result"].includes(kind) ? `${role}\n` : `${role} (${kind.replace("_", " ")})\n`), text);

/**
 * The question and the answer. What lies between them is drawn only when it is opened, since it can be long.
 * @param {Trace["conversation"]} conversation
 * @returns {Child}
 */
export function conversationCard({ question, answer, messages }) {
  if (messages.length === 0) return null;
  const all = h("div");
  const summary = h("summary", { onclick: () => fill(all, messages.map(messageBlock)) }, `All messages (${messages.length})`);
  /** @type {(title: string, text: string | null) => Child} */
  const part = (title, text) => [h("h3", title), text == null ? h("p.quiet", "None was recorded.") : h("pre", text)];
  return card("Conversation", [part("Question", question), part("Answer", answer), h("details", summary, all)]);
}
