// Builds elements. Text only ever becomes a text node, so nothing from a trace can run.

/** `h("a.link", { href }, "text")`. Children may be nested arrays; null and false are left out. */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name || "div");
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
      else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
    }
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const card = (title, ...content) => h(".card", title && h(".row", h("h2.grow", title)), content);
export const notice = (...content) => h(".notice", content);
export const failure = (error, retry) => h(".failure", { role: "alert" }, error.message, retry && [" ", h("button", { onclick: retry }, "Try again")]);

const TONES = {
  good: ["succeeded", "promote", "pass", "ok", "resolved"],
  bad: ["failed", "abandoned", "rollback", "fail", "firing", "stop", "error"],
  warn: ["wait", "warn", "degrade", "warning"],
};
export const tone = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "";
export const badge = (word) => h(`span.badge.${tone(word)}`, word.replaceAll("_", " "));

export const tile = (name, value, note, href, extra = "") =>
  h(`${href ? "a" : "div"}.card.tile.${extra}`, { href }, h("span.quiet", name), h("b", value), h("span.quiet", note ?? "\u00a0"));

/** Each column is `[heading, row => content, class]`. */
export function table(columns, rows) {
  const cells = (tag, content) => columns.map((column) => h(`${tag}.${column[2] ?? ""}`, [content(column)]));
  const body = rows.map((row) => h("tr", cells("td", ([, content]) => content(row))));
  return h(".scroll", h("table", h("thead", h("tr", cells("th", ([heading]) => heading))), h("tbody", body)));
}

export function definitions(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== "");
  return known.length > 0 && h("dl", known.map(([name, value]) => [h("dt", name), h("dd", [value])]));
}

/** Each option is `[value, label]`. */
export function select(name, options, value, onchange) {
  const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
  const element = h("select", { "aria-label": name, onchange: (event) => onchange?.(event.target.value) }, all.map(([known, label]) => h("option", { value: known }, label)));
  element.value = value;
  return element;
}

export function download(name, blob) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
