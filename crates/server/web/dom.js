// Builds elements. Text only ever becomes a text node, so nothing from a trace can run.

/**
 * Numbers are not children, so that `rows.length && table` cannot put a stray 0 on the page.
 * @typedef {Node | string | null | undefined | false | Child[]} Child
 */

/**
 * @typedef {`aria-${string}` | "checked" | "data-name" | "disabled" | "download" | "hidden" | "href" | "id" | "list" | "name" | "open"
 *   | "placeholder" | "required" | "role" | "sandbox" | "size" | "spellcheck" | "src" | "srcdoc" | "step" | "style" | "tabindex" | "title"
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
 * Like `fill`, but whatever takes the place of an element gets its focus, its scroll, its draft and whether it is open.
 * @param {Element} root
 * @param {...Child} children
 * @returns {void}
 */
export function redraw(root, ...children) {
  const focused = document.activeElement;
  const kept = [...root.querySelectorAll(".scroll, pre, input, details[open]"), ...(focused && root.contains(focused) ? [focused] : [])];
  const places = kept.map((old) => ({ old, path: pathTo(root, old), top: old.scrollTop, left: old.scrollLeft }));
  fill(root, children);
  for (const { old, path, top, left } of places) {
    /** @type {Element | undefined} */
    let now = root;
    for (const index of path) now = now?.children[index];
    if (!(now instanceof HTMLElement) || now.tagName !== old.tagName) continue;
    if (now instanceof HTMLDetailsElement) now.open = true;
    if (now instanceof HTMLInputElement && old instanceof HTMLInputElement && now.defaultValue === old.defaultValue && now.name === old.name) now.value = old.value;
    if (old.classList.contains("whole")) now.classList.add("whole");
    now.scrollTo(left, top);
    if (old === focused) now.focus({ preventScroll: true });
  }
}

/**
 * A copy of an element's content that looks the same, and has none of its listeners.
 * @param {HTMLElement} element
 * @returns {Node[]}
 */
export function likeness(element) {
  const copy = /** @type {HTMLElement} */ (element.cloneNode(true));
  const menus = element.querySelectorAll("select");
  copy.querySelectorAll("select").forEach((menu, index) => (menu.value = menus[index].value));
  return [...copy.childNodes];
}

/**
 * Whether someone is reading a chart's tooltip in it, or has selected some of its text.
 * @param {HTMLElement} element
 * @returns {boolean}
 */
export function isInUse(element) {
  const selection = getSelection();
  return element.querySelector(".hoverlayer .hovertext") != null || (selection?.isCollapsed === false && element.contains(selection.anchorNode));
}

/**
 * A button that shows that its work is under way, and its failure.
 * @param {Child} label
 * @param {() => Promise<unknown>} work
 * @param {Attributes} [attributes]
 * @returns {HTMLElement}
 */
export function action(label, work, attributes = {}) {
  const problem = h("span.contents");
  /** @type {(event: MouseEvent) => Promise<void>} */
  const onclick = async (event) => {
    event.preventDefault();
    // It is not disabled, since that would take the focus from it.
    if (event.detail > 1 || button.ariaBusy) return;
    button.ariaBusy = "true";
    fill(problem);
    await work().catch((error) => fill(problem, failure(error)));
    button.ariaBusy = null;
  };
  const button = h("button", { ...attributes, onclick }, label);
  return h("span.contents", button, problem);
}

/**
 * Says that a list is cut, and leads to the rest.
 * @param {number} shown
 * @param {number} total
 * @param {Child} rest
 * @returns {Child}
 */
export function cutNote(shown, total, rest) {
  return shown < total && h("p.quiet", `${shown.toLocaleString("en-US")} of ${total.toLocaleString("en-US")}. `, rest);
}

/**
 * Text as it was written. A long one can be opened in full, and copied.
 * @param {string} text
 * @param {Child} [heading]
 * @returns {Child}
 */
export function verbatim(text, heading) {
  const block = h("pre", { tabindex: 0 }, heading, text);
  if (text.length < 400 && text.split("\n", 12).length < 12) return block;
  /** @type {() => Promise<void>} */
  const copy = async () => {
    // Browsers give the clipboard only to localhost and to HTTPS.
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else getSelection()?.selectAllChildren(block);
  };
  return h("div", block, h(".row.tools", h("button", { onclick: () => block.classList.toggle("whole") }, "Expand"), action("Copy", copy)));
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
  bad: ["failed", "abandoned", "rollback", "fail", "firing", "stop", "error", "rising", "harmed"],
  warn: ["wait", "warn", "degrade", "warning", "looks_harmed"],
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
