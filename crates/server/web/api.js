// Asks the server, and keeps a part of the page filled with the answer.

import { failure, fill, h, notice } from "./dom.js";

export const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null)).toString();
export const link = (page, parameters = {}) => `#/${page}?${query(parameters)}`.replace(/\?$/, "");
export const traceLink = (id, span) => link("trace", { id, span });

export async function request(path, options) {
  const response = await fetch(`api/v1/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached. Check that `tracelake serve` is running.");
  });
  if (response.status === 401) location.reload();
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => null))?.error ?? `The server answered ${response.status}.`);
}

/** One visit to one address. Leaving it cancels its requests and its updates. */
export class Visit {
  #controller = new AbortController();
  signal = this.#controller.signal;

  constructor(page, parameters) {
    Object.assign(this, { page, parameters });
  }

  end = () => this.#controller.abort();
  get = async (path, parameters = {}) => (await request(`${path}?${query(parameters)}`, { signal: this.signal })).json();
  /** The present address with some parameters changed; null removes one. */
  link = (changes) => link(this.page, { ...this.parameters, ...changes });
  go = (changes) => (location.hash = this.link(changes));

  /** Changes the address without loading the page again. */
  remember(changes) {
    history.replaceState(null, "", this.link(changes));
    Object.assign(this.parameters, changes);
  }

  /**
   * An element that shows `show(await load())`. With `seconds`, it updates while the tab is in view, less often if
   * loading is slow. A failed update leaves the old content, under the error.
   */
  live(load, show, seconds, waiting = "Loading…") {
    const [problem, content] = [h("div", { hidden: true }), h(".stack", notice(waiting))];
    let shown;
    const update = async () => {
      const started = performance.now();
      try {
        if (shown === undefined || !document.hidden) {
          const data = await load();
          if (JSON.stringify(data) !== shown) fill(content, show(data));
          [shown, problem.hidden] = [JSON.stringify(data), true];
        }
      } catch (error) {
        if (this.signal.aborted) return;
        if (shown === undefined) fill(content);
        fill(problem, failure(shown ? new Error(`Not up to date. ${error.message}`) : error, !seconds && update)).hidden = false;
      }
      if (seconds && !this.signal.aborted) setTimeout(update, Math.max(1000 * seconds, 5 * (performance.now() - started)));
    };
    update();
    return h(".stack", problem, content);
  }
}
