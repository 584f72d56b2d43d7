// Builds elements. Text only ever becomes a text node, so nothing from a trace can run.

/**
 * Numbers are not children, so that `rows.length && table` cannot put a stray 0 on the page.
 * @typedef {Node | string | null | undefined | false | Child[]} Child
 */

/**
 * @typedef {"aria-current" | "aria-label" | "data-name" | "disabled" | "download" | "hidden" | "href" | "name" | "open"
 *   | "placeholder" | "role" | "sandbox" | "size" | "spellcheck" | "src" | "srcdoc" | "step" | "style" | "tabindex" | "title"
 *   | "type" | "value"} AttributeName
 * @typedef {{ [Name in keyof HTMLElementEventMap as `on${Name}`]?: (event: HTMLElementEventMap[Name]) => void }} Listeners
 * @typedef {{ [Name in AttributeName]?: string | number | boolean | null } & Listeners} Attributes
 */

/**
 * The element that a tag such as `"input.grow"` makes.
 * @template {string} Tag
 * @typedef {Tag extends `${infer Name}.${string}` ? ElementOf<Name>
 *   : Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : HTMLElement} ElementOf
 */

/**
 * @template Row
 * @typedef {[heading: Child, content: (row: Row) => Child, className?: string]} Column
 */

/** @typedef {[value: string, label: string]} Option */

/**
 * @param {Attributes | Child} first
 * @returns {first is Attributes}
 */
const isAttributes = (first) => first?.constructor === Object;

/**
 * `h("a.link", { href }, "text")`. Children may be nested arrays; null and false are left out.
 * @template {string} Tag
 * @param {Tag} tag
 * @param {Attributes | Child} [first]
 * @param {...Child} children
 * @returns {ElementOf<Tag>}
 */
export function h(tag, first, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = /** @type {ElementOf<Tag> & HTMLElement} */ (document.createElement(name || "div"));
  element.classList.add(...classes.filter(Boolean));
  if (!isAttributes(first)) return fill(element, first, children);
  for (const [key, value] of Object.entries(first)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), /** @type {EventListener} */ (value));
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : String(value));
  }
  return fill(element, children);
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  return child == null || child === false ? [] : [child];
}

/**
 * @template {Element} Parent
 * @param {Parent} element
 * @param {...Child} children
 * @returns {Parent}
 */
export function fill(element, ...children) {
  element.replaceChildren(...flatten(children));
  return element;
}

/**
 * The positions of an element and its parents among their siblings, from `root` down.
 * @param {Element} root
 * @param {Element} element
 * @returns {number[]}
 */
function pathTo(root, element) {
  const parent = element.parentElement;
  return element === root || !parent ? [] : [...pathTo(root, parent), [...parent.children].indexOf(element)];
}

/**
 * Like `fill`, but whatever takes the place of a focused or scrolled element is focused or scrolled alike.
 * @param {Element} root
 * @param {...Child} children
 * @returns {void}
 */
export function redraw(root, ...children) {
  const focused = document.activeElement;
  const kept = [...root.querySelectorAll(".scroll, pre"), ...(focused && root.contains(focused) ? [focused] : [])];
  const places = kept.map((old) => ({ old, path: pathTo(root, old), top: old.scrollTop, left: old.scrollLeft }));
  fill(root, children);
  for (const { old, path, top, left } of places) {
    /** @type {Element | undefined} */
    let now = root;
    for (const index of path) now = now?.children[index];
    if (!(now instanceof HTMLElement) || now.tagName !== old.tagName) continue;
    now.scrollTo(left, top);
    if (old === focused) now.focus({ preventScroll: true });
  }
}

/** @type {(text: string | null) => Child} */
export const withCode = (text) => text?.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
/** @type {(title: string | null, ...content: Child[]) => HTMLElement} */
export const card = (title, ...content) => h(".card", title && h(".row", h("h2.grow", title)), content);
/** @type {(...content: Child[]) => HTMLElement} */
export const notice = (...content) => h(".notice", content);
/** @type {(error: Error, retry?: (() => void) | false) => HTMLElement} */
export const failure = (error, retry) => h(".failure", { role: "alert" }, withCode(error.message), retry && [" ", h("button", { onclick: retry }, "Try again")]);

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["succeeded", "promote", "pass", "ok", "resolved"],
  bad: ["failed", "abandoned", "rollback", "fail", "firing", "stop", "error", "rising"],
  warn: ["wait", "warn", "degrade", "warning"],
};
/** @type {(word: string) => string} */
export const tone = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "";
/** @type {(word: string) => HTMLElement} */
export const badge = (word) => h(`span.badge.${tone(word)}`, word.replaceAll("_", " "));

/** @type {(name: string, value: string, note: string | null, href?: string | null, extra?: string) => HTMLElement} */
export const tile = (name, value, note, href, extra = "") =>
  h(`${href ? "a" : "div"}.card.tile.${extra}`, { href }, h("span.quiet", name), h("b", value), h("span.quiet", note ?? "\u00a0"));

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {"" | "stacked"} [layout] On a phone, a stacked row has a line for each column.
 * @returns {HTMLElement}
 */
export function table(columns, rows, layout = "") {
  /** @type {(tag: "th" | "td", content: (column: Column<Row>) => Child) => HTMLElement[]} */
  const cells = (tag, content) => columns.map((column) => h(`${tag}.${column[2] ?? ""}`, { "data-name": typeof column[0] === "string" && column[0] }, content(column)));
  const body = rows.map((row) => h("tr", cells("td", ([, content]) => content(row))));
  return h(".scroll", { tabindex: 0 }, h(`table.${layout}`, h("thead", h("tr", cells("th", ([heading]) => heading))), h("tbody", body)));
}

/**
 * @param {[name: string, value: Child][]} pairs
 * @returns {HTMLElement | false}
 */
export function definitions(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== "");
  return known.length > 0 && h("dl", known.map(([name, value]) => [h("dt", name), h("dd", [value])]));
}

/**
 * @param {string} name
 * @param {Option[]} options
 * @param {string} value
 * @param {(value: string) => void} [onchange]
 * @returns {HTMLSelectElement}
 */
export function select(name, options, value, onchange) {
  const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
  const element = h("select", { "aria-label": name, onchange: () => onchange?.(element.value) }, all.map(([known, label]) => h("option", { value: known }, label)));
  element.value = value;
  return element;
}

/**
 * The names and values in a form, which has no file inputs.
 * @param {HTMLFormElement} form
 * @returns {[name: string, value: string][]}
 */
export function fields(form) {
  return [...new FormData(form)].map(([name, value]) => [name, String(value)]);
}

/**
 * @param {string} name
 * @param {Blob} blob
 * @returns {void}
 */
export function download(name, blob) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
