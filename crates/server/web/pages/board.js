import { link } from "../api.js";
import { card, h, notice } from "../dom.js";
import { drawn, listed, recordsOf } from "../records.js";
import { editorLink } from "./sql.js";

/** @import { Visit } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Records, SavedQuery } from "../types.js" */

/**
 * @param {Visit} visit
 * @returns {Child}
 */
export default function board(visit) {
  // The queries take turns, so that a board leaves room for other people's SQL.
  /** @type {Promise<unknown>} */
  let last = Promise.resolve();
  /** @type {(sql: string) => Promise<Records>} */
  const inTurn = (sql) => {
    const records = last.then(() => recordsOf(sql, visit.signal));
    last = records.catch(() => {});
    return records;
  };
  /** @type {(query: SavedQuery) => HTMLElement} */
  const pinned = (query) => {
    /** @type {(records: Records) => Child} */
    const show = (records) => (!records.rows.length ? notice("No rows.") : query.chart_by == null ? listed(records) : drawn(records, query.chart_by, query.chart_of));
    return h(".card", h(".row", h("h2.grow", query.name), h("a", { href: editorLink(query) }, h("small", "Edit"))), visit.live(() => inTurn(query.sql), show, 60, "Running…"));
  };
  return visit.live(() => visit.get("queries"), (queries) => {
    const own = queries.filter((query) => query.is_pinned);
    return own.length ? h(".grid.wide", own.map(pinned)) : card(null, notice(h("p", "No query is pinned. Save one on the ", h("a", { href: link("sql") }, "SQL page"), " and pin it, and its table or chart shows here.")));
  });
}
