// A task's messages, as the server has read them.

import { card, cutNote, fill, h, redraw, verbatim } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Message, Trace } from "./types.js" */

const MESSAGES_AT_ONCE = 200;

/** @type {(message: Message) => Child} */
const messageBlock = ({ role, kind, text, in_subagent: isNested }) =>
  verbatim(text, [isNested && "[sub-agent] ", h("b", ["text", "tool_result"].includes(kind) ? `${role}\n` : `${role} (${kind.replace("_", " ")})\n`)]);

/**
 * @param {Message[]} messages
 * @returns {HTMLElement}
 */
export function messageList(messages) {
  const list = h("div");
  const more = h("div");
  /** @type {() => void} */
  const extend = () => {
    const from = list.children.length;
    list.append(...messages.slice(from, from + MESSAGES_AT_ONCE).map((message) => h("div", messageBlock(message))));
    redraw(more, cutNote(list.children.length, messages.length, h("button", { onclick: extend }, "Show more messages")));
  };
  extend();
  return h("div", list, more);
}

/**
 * @param {{ question: string | null, answer: string | null }} exchange
 * @returns {Child}
 */
export function questionAndAnswer({ question, answer }) {
  /** @type {(title: string, text: string | null) => Child} */
  const part = (title, text) => h(`.said.${title.toLowerCase()}`, h("h3", title), text == null ? h("p.quiet", "None was recorded.") : verbatim(text));
  return [part("Question", question), part("Answer", answer)];
}

/**
 * What lies between the question and the answer is drawn only when it is opened, since it can be long.
 * @param {Trace["conversation"]} conversation
 * @returns {Child}
 */
export function conversationCard(conversation) {
  const { messages } = conversation;
  if (messages.length === 0) return card("Conversation", h("p.quiet", "No prompt or reply was recorded for this task."));
  const all = h("div");
  const details = h("details", { ontoggle: () => fill(all, messageList(messages)) }, h("summary", `All messages (${messages.length})`), all);
  return card("Conversation", questionAndAnswer(conversation), details);
}
