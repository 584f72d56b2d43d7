// Numbers and times for people. What is unknown is a dash, never zero.

/** @import { Json, Microseconds, TaskSummary, Timestamp } from "./types.js" */

/**
 * @template [Value=number]
 * @typedef {(value: Value | null | undefined) => string} Format
 */

/** @type {<Value>(write: (value: Value) => string) => Format<Value>} */
const known = (write) => (value) => (value == null ? "–" : write(value));
/** @type {(value: number, options?: Intl.NumberFormatOptions) => string} */
const digits = (value, options) => value.toLocaleString("en-US", options);

/** @type {Format} */
export const count = known((value) => digits(value));
/** @type {Format} */
export const percent = known((value) => `${(100 * value).toFixed(1)}%`);
/** @type {Format} */
export const number = known((value) => (Number.isInteger(value) ? String(value) : digits(value, Math.abs(value) < 1 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 4 })));
/** @type {Format} */
export const usd = known((value) =>
  digits(value, { style: "currency", currency: "USD", ...(value !== 0 && Math.abs(value) < 1 && { minimumSignificantDigits: 2, maximumSignificantDigits: 3 }) }));

/** @type {Format} */
export const duration = known((ms) => {
  if (Math.abs(ms) < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${+(ms / 1000).toFixed(1)} s`;
  if (ms < 7_200_000) return `${+(ms / 60_000).toFixed(1)} min`;
  return ms < 172_800_000 ? `${+(ms / 3_600_000).toFixed(1)} h` : `${+(ms / 86_400_000).toFixed(1)} days`;
});

/**
 * In the reader's zone, from text or from microseconds.
 * @type {Format<Timestamp | Microseconds>}
 */
export const time = known((value) => new Date(typeof value === "number" ? value / 1000 : value).toLocaleString("sv-SE"));

/**
 * A sentence of the server's, with its times in the reader's zone like all others on the page.
 * @type {(text: string) => string}
 */
export const withLocalTimes = (text) => text.replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, time);

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/**
 * @param {TaskSummary} task
 * @returns {"running" | "paused" | "unknown" | "succeeded" | "abandoned" | "failed"}
 */
export function outcome(task) {
  if (task.state === "running") return "running";
  if (task.state === "paused" && task.success === null) return "paused";
  if (task.success == null) return "unknown";
  if (task.success) return "succeeded";
  return task.state === "abandoned" ? "abandoned" : "failed";
}

/** @type {(task: TaskSummary) => string} */
export const taskCost = (task) => `${task.unpriced_calls > 0 && task.cost_usd != null ? "≥ " : ""}${usd(task.cost_usd)}`;

/**
 * @param {Json | undefined} value
 * @returns {string}
 */
export function cell(value) {
  if (value == null) return "–";
  if (typeof value === "number") return number(value);
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** @type {Record<string, string>} */
const BASES = { status: "by errors alone", field: "as the agent reports", reviewed: "by people's reviews", judged: "by a judge, uncorrected" };

/**
 * What a success rate rests on. Several bases are joined by a plus.
 * @type {Format<string>}
 */
export const basis = known((name) => name.split("+").map((part, _, all) => `${all.length > 1 ? "partly " : ""}${BASES[part] ?? part}`).join(", "));

/**
 * A rate that rests on status says nothing of wrong answers, so it is not called success.
 * @param {(string | null)[]} bases
 * @returns {{ rate: string, cost: string }}
 */
export function successNames(bases) {
  const isStatus = bases.includes("status") && bases.every((name) => name == null || name === "status");
  return isStatus ? { rate: "Finished without error", cost: "Cost per task finished" } : { rate: "Success rate", cost: "Cost per success" };
}

/**
 * Whole numbers that JavaScript would round keep their digits, in browsers that give the source.
 * @param {string} _key
 * @param {Json} value
 * @param {{ source?: string }} [context]
 * @returns {Json}
 */
export function keepDigits(_key, value, context) {
  return (Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source) || value;
}
