"""Walks through the dashboard in headless Chromium. The arguments are a server with traffic, and an empty one."""

import json
import os
import re
import sys
import time
from pathlib import Path

from chromium import launch
from playwright.sync_api import expect, sync_playwright

BUSY, EMPTY = (f"http://{address}/" for address in sys.argv[1:])
MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script><a href="#planted">a</a>'
AXE = Path(os.environ["TRACELAKE_TEST_NODE_MODULES"], "axe-core/axe.min.js").read_text()
PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)


def shows(page, *texts):
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)


def barriers(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE)
    found = page.evaluate("axe.run({ iframes: false, resultTypes: ['violations'] })")["violations"]
    serious = [rule for rule in found if rule["impact"] in ("serious", "critical")]
    return [(rule["id"], [node["html"] for node in rule["nodes"][:3]]) for rule in serious]


def looks_right(page, name, charts=0):
    expect(page.locator("main .notice", has_text="…")).to_have_count(0)
    expect(page.locator("main [aria-busy]")).to_have_count(0)
    expect(page.locator(".js-plotly-plot")).to_have_count(charts)
    assert page.locator(".failure").all_inner_texts() == [], name
    assert page.evaluate("window.hacked") is None and page.locator("main img, a[*|href='#planted']").count() == 0, name
    assert not re.search(r"\b(undefined|NaN|null|\[object)\b", page.inner_text("main")), page.inner_text("main")
    assert barriers(page) == [], (name, barriers(page))
    if folder := os.environ.get("TRACELAKE_TEST_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def send(page, address, records):
    assert page.request.post(f"{address}api/v1/records", data=json.dumps(records)).ok


def marked_up_trace():
    trace = {"trace_id": "marked/up", "agent": MARKUP, "start_time": time.time() - 5, "end_time": time.time()}
    prompt = json.dumps([{"role": "user", "content": MARKUP}])
    call = {"kind": "llm", "model": MARKUP, "name": MARKUP, "input": prompt, "output": MARKUP, MARKUP: MARKUP}
    return [
        {**trace, "span_id": "root", "kind": "agent", "release": MARKUP, "task_type": MARKUP, "success": True},
        {**trace, "span_id": "call", "parent_span_id": "root", "cost_usd": 99, "status": "error", **call},
    ]


def empty_states(page):
    for name, text in [
        ("canary", "compares two releases"),
        ("review", "Nothing is waiting"),
        ("judges", "No model has judged"),
        ("board", "No query is pinned"),
        ("alerts", "No alert has fired"),
        ("reports", "Nothing is scheduled"),
        ("budgets", "[[budget]]"),
        ("doctor", "nothing to examine"),
        ("overview", "OTEL_EXPORTER_OTLP_ENDPOINT"),
    ]:
        page.goto(f"{EMPTY}#/{name}")
        shows(page, text)
        looks_right(page, f"empty-{name}")
    send(page, EMPTY, marked_up_trace())
    shows(page, "$99.00")
    page.get_by_label("Grouping").select_option("agent")
    shows(page, "By agent", MARKUP)
    looks_right(page, "marked-up-overview", charts=5)
    page.goto(f"{EMPTY}#/trace?id=nothing")
    shows(page, "there is no trace")


def sign_in(page):
    page.goto(f"{BUSY}#/overview?by=release")
    for token in ["wrong", "secret"]:
        expect(page.get_by_role("alert")).to_have_count(int(token == "secret"))
        assert barriers(page) == []
        page.fill("#token", token)
        page.keyboard.press("Enter")
    shows(page, "By release")


def overview_to_tasks(page):
    looks_right(page, "overview", charts=6)
    costs = page.locator(".card", has_text="Tasks by cost")
    costs.get_by_role("button", name="SQL").click()
    expect(costs.locator("pre")).to_contain_text("FROM tasks WHERE start_time >=")
    while "min_cost" not in page.url:
        box = page.locator(".card", has_text="Tasks by cost").locator(".nsewdrag").bounding_box()
        if box:
            page.mouse.click(box["x"] + box["width"] / 2 - 8, box["y"] + box["height"] - 4, delay=100)
        page.wait_for_timeout(500)
    page.get_by_label("Outcome").select_option("failed")
    page.reload()
    shows(page, "min_cost", re.compile(r"1 to \d+ of \d"))
    assert "succeeded" not in page.inner_text("tbody")
    looks_right(page, "tasks")
    page.get_by_role("link", name="Tool calls").click()
    expect(page.locator("thead")).to_contain_text("Tool calls ↓")
    page.locator("tbody a").first.click()
    page.locator(".spans tr", has_text="chat ").first.click()
    looks_right(page, "trace")


def one_trace(page):
    send(page, BUSY, marked_up_trace())
    page.goto(f"{BUSY}#/tasks")
    # A search is run once, so the task must have been assembled by then.
    shows(page, "marked/up")
    page.get_by_label("Search", exact=True).fill("marked/up")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="marked/up", exact=True).click()
    expect(page.locator(".spans .mark")).to_have_text(["○", "✕"])
    page.locator(".spans tr.failed").click()
    assert page.url.endswith("span=call")
    page.reload()
    expect(page.locator(".detail pre").first).to_have_text(f"user\n{MARKUP}")
    page.get_by_label("Comment").fill("<b>wrong</b>")
    page.get_by_role("button", name="Failed").click()
    shows(page, "from a person's label", "<b>wrong</b>")
    looks_right(page, "marked-up-trace")


def review(page):
    page.locator("nav").get_by_role("link", name="Review").click()
    for place, keys in enumerate([["y"], ["j"], ["c", "n", "o", "Enter", "n"]], 1):
        expect(page.locator(".place")).to_contain_text(f"{place} of")
        looks_right(page, "review")
        for key in keys:
            page.keyboard.press(key)
    expect(page.locator(".place")).to_contain_text("4 of")
    page.keyboard.press("k")
    shows(page, "Your label: failed", "points wide")
    for key in "jny":
        page.keyboard.press(key)
    expect(page.locator(".place")).to_contain_text("6 of")
    saved = json.dumps({"sql": "SELECT trace_id FROM scores WHERE method = 'review'"})
    deadline = time.time() + PATIENCE / 1000
    while len(page.request.post(f"{BUSY}api/v1/sql", data=saved).json()) < 5:
        assert time.time() < deadline
        page.wait_for_timeout(200)
    page.get_by_role("link", name="Tasks that are labelled").click()
    shows(page, "labelled: true", "marked/up")


def canary_and_alerts(page):
    page.goto(f"{BUSY}#/canary?baseline=v42&candidate=v43")
    expect(page.locator(".verdict .badge")).to_have_text("rollback")
    shows(page, "Success rate over the rollout", "that are harmed")
    page.get_by_text("The arms side by side").click()
    types = page.locator(".card", has=page.get_by_role("heading", name="Task types"))
    expect(types.locator("tbody tr").first).to_contain_text("refund")
    expect(page.locator(".card", has_text="What accounts for it")).to_contain_text("In task type refund")
    looks_right(page, "canary", charts=7)
    page.get_by_role("link", name="Alerts").click()
    page.locator("tr", has_text="refund success_rate is down").get_by_role("link").click()
    shows(page, "support · refund · success_rate", "onset")
    page.get_by_role("button", name="Silence").click()
    shows(page, "It is silenced until")
    looks_right(page, "alerts", charts=1)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".badge", has_text="silenced")).to_have_count(0)
    page.get_by_role("button", name="Accept as normal").click()
    expect(page.locator("tr.selected")).to_contain_text("accepted")


def reports_budgets_and_doctor(page):
    page.get_by_role("link", name="Reports").click()
    page.locator("tr", has_text="often").get_by_role("link").first.click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Agents spent")
    looks_right(page, "reports")
    page.get_by_label("or from").fill(time.strftime("%Y-%m-%d", time.gmtime(time.time() - 86400)))
    page.get_by_role("button", name="Show the cost report").click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text(MARKUP[:40])
    for name, text in [("Budgets", "$90.00 for each agent"), ("Doctor", "abandoned tasks")]:
        page.locator("nav").get_by_role("link", name=name).click()
        shows(page, text)
        looks_right(page, name.lower())
    expect(page.locator(".lead")).to_contain_text(re.compile("success", re.IGNORECASE))
    page.get_by_role("link", name="abandoned tasks").click()
    shows(page, "state: abandoned")
    page.goto(f"{BUSY}#/budgets")
    expect(page.locator(".card", has_text="unused")).to_contain_text("Nothing has been spent")
    page.locator(".card", has_text="refunds").get_by_role("link").first.click()
    expect(page.get_by_label("Task type")).to_have_value("refund")


def sql(page):
    page.locator("nav").get_by_role("link", name="SQL").click()
    for example in page.get_by_label("Examples").locator("option").all_inner_texts()[:0:-1]:
        page.get_by_label("Examples").select_option(example)
        shows(page, " rows in ")
    page.get_by_label("View").select_option("chart")
    looks_right(page, "sql", charts=1)
    with page.expect_download() as saved:
        page.get_by_role("button", name="CSV").click()
    assert saved.value.path().read_text().startswith("model,usd\n")
    page.get_by_label("SQL").fill("SELECT count(*) FROM range(1000000000000) WHERE value % 7 = 9")
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Cancel").click()
    shows(page, "Cancelled.")
    page.get_by_label("SQL").fill("SELECT agnet FROM tasks")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("alert")).to_contain_text("agnet")
    page.get_by_label("SQL").fill("SELECT (")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_have_text(re.compile("^sql parser error: Expected"))


def a_query_is_completed_saved_and_pinned(page):
    editor = page.get_by_label("SQL")
    editor.clear()
    for typed in ["SELECT count(*) AS n, 1 AS one, task_ty", " FROM tas"]:
        editor.press_sequentially(typed)
        page.keyboard.press("Tab")
    editor.press_sequentially(" GROUP BY 3")
    expect(editor).to_have_value("SELECT count(*) AS n, 1 AS one, task_type FROM tasks GROUP BY 3")
    page.keyboard.press("Control+Enter")
    page.get_by_label("Across").select_option("task_type")
    page.get_by_label("Up", exact=True).select_option("n")
    page.get_by_label("Name to save").fill(MARKUP)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Pin").click()
    expect(page.get_by_role("button", name="Unpin")).to_be_focused()
    page.locator("nav").get_by_role("link", name="Board").click()
    shows(page, MARKUP, "refund")
    looks_right(page, "board", charts=1)
    assert page.locator(".js-plotly-plot").evaluate("plot => plot.data.map(series => series.name)") == ["n"]


def a_running_task_updates_and_leads_to_its_session(page):
    at = {"session_id": "chat", "agent": "helper", "start_time": time.time() - 5, "end_time": time.time()}
    call = {**at, "trace_id": "going", "parent_span_id": "root", "kind": "llm", "input": "Is it late?"}
    send(page, EMPTY, [{**call, "span_id": f"call-{number}", "output": "Yes. " * 200} for number in range(600)])
    page.goto(f"{EMPTY}#/trace?id=going")
    shows(page, "running", "500 of 600")
    page.get_by_label("Comment").fill("a draft")
    failed = {**call, "span_id": "last", "start_time": time.time(), "status": "error", "error_type": "Late"}
    send(page, EMPTY, [failed, {**at, "trace_id": "going", "span_id": "root", "kind": "agent", "success": False}])
    page.get_by_role("link", name="Go to the first step that failed").click()
    expect(page.locator(".detail")).to_contain_text("Late")
    expect(page.get_by_label("Comment")).to_have_value("a draft")
    page.get_by_role("link", name="Read the whole session").click()
    shows(page, "Is it late?", "Tasks 1 to 1 of 1")
    looks_right(page, "session")


def a_change_of_filter_keeps_the_scroll_and_the_focus(page):
    page.goto(f"{BUSY}#/tasks?since=7d&until=1h")
    page.get_by_role("link", name="Next →").click()
    shows(page, "51 to 100 of")
    expect(page.locator("main [aria-busy]")).to_have_count(0)
    assert page.evaluate("scrollY") > 500
    page.get_by_role("link", name="Duration").press("Enter")
    expect(page.get_by_role("link", name="Duration ↓")).to_be_focused()


def filters_stay_in_view_and_in_focus(page):
    page.goto(f"{BUSY}#/tasks?outcome=failed")
    page.locator("nav").get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="outcome: failed ×").click()
    page.get_by_label("Any dimension").fill("state")
    page.keyboard.press("Enter")
    shows(page, "By state")
    expect(page.get_by_label("Any dimension")).to_be_focused()
    page.get_by_label("Time range").select_option("custom")
    expect(page.get_by_label("since")).not_to_have_value("")
    page.get_by_label("since").fill("2026-01-02T00:00")
    assert "since=2026" not in page.url
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url(re.compile("since=2026-01-0"))
    page.goto(f"{BUSY}#/alerts?id=99999")
    shows(page, "Alert 99999 is not among")


def sql_keeps_drafts_and_orders_charts(page):
    page.goto(f"{BUSY}#/sql?view=chart")
    page.get_by_label("SQL").fill("SELECT 'a draft'")
    for name in ["Budgets", "SQL"]:
        page.locator("nav").get_by_role("link", name=name).click()
        expect(page.locator("nav [aria-current]")).to_have_text(name)
    expect(page.get_by_label("SQL")).to_have_value("SELECT 'a draft'")
    page.get_by_label("SQL").fill("SELECT 9007199254740993 AS n")
    page.keyboard.press("Control+Enter")
    expect(page.locator("tbody")).to_have_text("9007199254740993")
    page.get_by_label("View").select_option("chart")
    page.get_by_label("SQL").fill("VALUES ('m', '2026-01-03', 3), ('m', '2026-01-01', 1), ('m', '2026-01-02', 2)")
    page.keyboard.press("Control+Enter")
    assert page.locator(".js-plotly-plot").evaluate("plot => plot.data[0].y") == [1, 2, 3]
    page.go_back()
    expect(page.get_by_label("SQL")).to_have_value("SELECT 9007199254740993 AS n")


def failures_and_their_causes(page):
    page.goto(f"{BUSY}#/overview?since=6h")
    shows(page, "The success rate was")
    page.goto(f"{BUSY}#/failures?since=24h&limit=2")
    expect(page.locator("tbody tr")).to_have_count(2)
    shows(page, re.compile(r"2 of \d+\. Show more"))
    looks_right(page, "failures")
    tasks = int(page.locator("td[data-name=Tasks]").first.inner_text())
    with page.expect_download() as saved:
        page.get_by_role("button", name="Export").first.click()
    cases = [json.loads(line) for line in saved.value.path().read_text().splitlines()]
    assert abs(len(cases) - tasks) <= 2 and "question" in cases[0], (len(cases), tasks)
    page.get_by_role("link", name="Show more").click()
    expect(page.locator("tbody tr")).to_have_count(4)


def a_failed_label_is_shown_on_later_tasks(page):
    page.route("**/records", lambda route: route.fulfill(status=503, json={"error": "It is full."}))
    page.goto(f"{BUSY}#/review")
    page.get_by_role("button", name="Succeeded").dblclick()
    expect(page.locator(".place")).to_contain_text("2 of")
    expect(page.get_by_role("alert")).to_contain_text("was not saved. It is full.")
    page.unroute("**/records")


def lines_break_where_no_task_ran(page):
    starts = [time.time() - 3600 * hours for hours in [20, 20.01, 2, 2.01]]
    send(page, EMPTY, [{"agent": "bursts", "success": True, "start_time": at, "duration_s": 1} for at in starts])
    page.goto(f"{EMPTY}#/overview?agent=bursts")
    looks_right(page, "bursts", charts=3)
    rates = page.locator(".js-plotly-plot").first.evaluate("plot => plot.data.at(-1).y")
    assert rates[0] == rates[-2] == 1 and None in rates[1:-2], rates


def a_phone_in_the_dark(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    for name, charts in [("overview", 6), ("board", 1), ("tasks", 0), ("review", 0), ("budgets", 0), ("sql", 0)]:
        page.goto(f"{BUSY}#/{name}")
        expect(page.locator("nav [aria-current]")).to_have_text(re.compile(name, re.IGNORECASE))
        expect(page.locator("nav [aria-current]")).to_be_in_viewport()
        looks_right(page, f"phone-{name}", charts)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
    assert page.locator("header").bounding_box()["height"] < 100


def sign_out(page):
    expect(page.locator("#holder")).to_contain_text("TRACELAKE_TOKEN")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#token")).to_be_visible()


with sync_playwright() as playwright:
    browser = launch(playwright)
    page = browser.new_page(viewport={"width": 1360, "height": 800})
    page.set_default_timeout(PATIENCE)
    problems = []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((BUSY, EMPTY, "blob:")) or problems.append(sent.url))
    for step in [
        empty_states,
        sign_in,
        overview_to_tasks,
        one_trace,
        review,
        canary_and_alerts,
        reports_budgets_and_doctor,
        sql,
        a_query_is_completed_saved_and_pinned,
        a_change_of_filter_keeps_the_scroll_and_the_focus,
        filters_stay_in_view_and_in_focus,
        sql_keeps_drafts_and_orders_charts,
        failures_and_their_causes,
        a_failed_label_is_shown_on_later_tasks,
        lines_break_where_no_task_ran,
        a_running_task_updates_and_leads_to_its_session,
        a_phone_in_the_dark,
        sign_out,
    ]:
        step(page)
        assert problems == [], problems
