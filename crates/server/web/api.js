// Asks the server, and keeps a part of the page filled with the answer.

import { failure, fill, h, isInUse, likeness, notice, redraw } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Answers, Status } from "./types.js" */

/**
 * The parameters in the page's address.
 * @typedef {Partial<Record<string, string>>} Address
 */

/**
 * Parameters to write into an address. Those that are null or undefined are left out, and a list is repeated.
 * @typedef {Record<string, string | string[] | number | boolean | null | undefined>} Query
 */

/**
 * @param {Query} parameters
 * @returns {string}
 */
export function query(parameters) {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    for (const one of [value ?? []].flat()) search.append(name, String(one));
  }
  return search.toString();
}

/** @type {(page: string, parameters?: Query) => string} */
export const link = (page, parameters = {}) => `#/${page}?${query(parameters)}`.replace(/\?$/, "");
/** @type {(id: string | null, span?: string) => string} */
export const traceLink = (id, span) => link("trace", { id, span });

/**
 * Whether the holder may change what all see, such as an alert's silence.
 * @type {(status: Status) => boolean}
 */
export const mayCurate = ({ rights }) => rights.includes("text") && rights.includes("label");

/** The server has found fault with the request, so asking again is of no use. */
class Mistake extends Error {}

/**
 * These change with the clock alone, so they are no reason to draw a page again.
 * @type {(key: string, value: unknown) => unknown}
 */
const withoutTheClock = (key, value) => (["sql", "now", "lag_seconds", "kafka_lag"].includes(key) ? undefined : value);

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
export async function request(path, options) {
  const response = await fetch(`api/v1/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached. Check that `tracelake serve` is running.");
  });
  if (response.status === 401) location.reload();
  if (response.ok) return response;
  /** @type {{ error?: string } | null} */
  const problem = await response.json().catch(() => null);
  throw new (response.status === 400 ? Mistake : Error)(problem?.error ?? `The server answered ${response.status}.`);
}

/**
 * @param {"POST" | "PUT" | "DELETE"} method
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
export function send(method, path, body, signal) {
  return request(path, { method, body: body && JSON.stringify(body), signal });
}

/**
 * Goes to an address, or loads it again if it is the present one.
 * @param {string} address
 * @returns {void}
 */
export function open(address) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/** One visit to one address. Leaving it cancels its requests and its updates. */
export class Visit {
  #controller = new AbortController();
  signal = this.#controller.signal;
  /**
   * A page calls this once its own figures have come, to start what should not compete with them.
   * @type {() => void}
   */
  afterLoad = () => {};

  /** @type {{ content: HTMLElement, update: () => Promise<void> }[]} */
  #parts = [];
  /** @type {HTMLElement[]} */
  #earlierContents;

  /**
   * @param {string} page
   * @param {Address} parameters
   * @param {Visit} [earlier] Each of its parts stays in view, dimmed, until this visit's has come.
   */
  constructor(page, parameters, earlier) {
    this.page = page;
    this.parameters = parameters;
    this.#earlierContents = earlier ? earlier.#parts.map(({ content }) => content) : [];
  }

  /**
   * Updates every part now, as after an action.
   * @type {() => Promise<unknown>}
   */
  refresh = () => Promise.all(this.#parts.filter(({ content }) => content.isConnected).map(({ update }) => update()));

  /** @type {() => void} */
  end = () => this.#controller.abort();
  /** @type {<Path extends keyof Answers>(path: Path, parameters?: Query) => Promise<Answers[Path]>} */
  get = async (path, parameters = {}) => (await request(`${path}?${query(parameters)}`, { signal: this.signal })).json();
  /**
   * The present address with some parameters changed; null removes one.
   * @type {(changes: Query) => string}
   */
  link = (changes) => link(this.page, { ...this.parameters, ...changes });
  /** @type {(changes: Query) => void} */
  go = (changes) => open(this.link(changes));

  /**
   * Changes the address without loading the page again.
   * @param {Record<string, string | null>} changes
   * @param {boolean} [isAStep] Whether Back should return to the address as it was.
   * @returns {void}
   */
  remember(changes, isAStep = false) {
    if (isAStep && this.link(changes) !== location.hash) history.pushState(null, "", this.link(changes));
    else history.replaceState(history.state, "", this.link(changes));
    for (const [name, value] of Object.entries(changes)) this.parameters[name] = value ?? undefined;
  }

  /**
   * An element that shows `show(await load())`. With `seconds`, it updates while the tab is in view, less often if
   * loading is slow. A failed update leaves the old content, under the error.
   * @template Data
   * @param {() => Promise<Data>} load
   * @param {(data: Data) => Child} show
   * @param {number | null | ((data: Data) => number | null)} [seconds]
   * @param {string} [waiting]
   * @returns {HTMLElement}
   */
  live(load, show, seconds, waiting = "Loading…") {
    const problem = h("div", { hidden: true });
    const earlier = this.#earlierContents[this.#parts.length];
    const content = h(".stack", { "aria-busy": "true" }, earlier?.hasChildNodes() ? likeness(earlier) : notice(waiting));
    /** @type {string | undefined} */
    let shown;
    let pause = typeof seconds === "function" ? null : seconds;
    /** @type {number | undefined} */
    let timer;
    let turns = 0;
    /** @type {(isAskedFor?: boolean) => Promise<void>} */
    const update = async (isAskedFor = true) => {
      clearTimeout(timer);
      const turn = ++turns;
      const started = performance.now();
      try {
        if (isAskedFor || !document.hidden) {
          const data = await load();
          if (turn !== turns) return;
          const text = JSON.stringify(data, withoutTheClock);
          // A tooltip or a selection would go with the old content, so new data waits for them.
          const waits = !isAskedFor && shown !== undefined && isInUse(content);
          if (text !== shown && !waits) redraw(content, show(data));
          if (!waits) shown = text;
          if (typeof seconds === "function" && !waits) pause = seconds(data);
          problem.hidden = true;
        }
      } catch (thrown) {
        if (this.signal.aborted || turn !== turns) return;
        if (shown === undefined) fill(content);
        const error = thrown instanceof Error ? thrown : new Error(String(thrown));
        fill(problem, failure(shown ? new Error(`Not up to date. ${error.message}`) : error, !pause && (() => update())));
        problem.hidden = false;
        if (error instanceof Mistake) pause = null;
      }
      content.removeAttribute("aria-busy");
      if (pause && !this.signal.aborted) timer = setTimeout(() => content.isConnected && update(false), Math.max(1000 * pause, 5 * (performance.now() - started)));
    };
    this.#parts.push({ content, update });
    update();
    return h(".stack", problem, content);
  }
}
