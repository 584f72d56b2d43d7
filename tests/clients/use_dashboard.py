"""Walks through the dashboard in headless Chromium. The arguments are a server with traffic, and an empty one."""

import json
import os
import re
import sys
import time

from chromium import launch
from playwright.sync_api import expect, sync_playwright

BUSY, EMPTY = (f"http://{address}/" for address in sys.argv[1:])
MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script><a href="#planted">a</a>'
PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)


def shows(page, *texts):
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)


def looks_right(page, name, charts=0):
    expect(page.locator("main .notice", has_text="…")).to_have_count(0)
    expect(page.locator(".js-plotly-plot")).to_have_count(charts)
    assert page.locator(".failure").all_inner_texts() == [], name
    assert page.evaluate("window.hacked") is None and page.locator("main img, a[*|href='#planted']").count() == 0, name
    assert not re.search(r"\b(undefined|NaN|null|\[object)\b", page.inner_text("main")), page.inner_text("main")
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
    shows(page, "min_cost", "1 to")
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
    page.get_by_label("Search", exact=True).fill("marked/up")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="marked/up").click()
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
    page.get_by_role("link", name="Review").click()
    for place, keys in enumerate([["y"], ["j"], ["c", "n", "o", "Enter", "n"]], 1):
        expect(page.locator(".place")).to_contain_text(f"{place} of")
        looks_right(page, "review")
        for key in keys:
            page.keyboard.press(key)
    expect(page.locator(".place")).to_contain_text("4 of")
    page.keyboard.press("k")
    shows(page, "Your label: failed")


def canary_and_alerts(page):
    page.goto(f"{BUSY}#/canary?baseline=v42&candidate=v43")
    expect(page.locator(".verdict .badge")).to_have_text("rollback")
    shows(page, "Success rate over the rollout")
    types = page.locator(".card", has=page.get_by_role("heading", name="Task types"))
    expect(types.locator("tbody tr").first).to_contain_text("refund")
    expect(page.locator(".card", has_text="What accounts for it")).to_contain_text("In task type refund")
    looks_right(page, "canary", charts=7)
    page.get_by_role("link", name="Alerts").click()
    page.locator("tr", has_text="refund success_rate is down").get_by_role("link").click()
    shows(page, "support · refund · success_rate", "onset")
    looks_right(page, "alerts", charts=1)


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
    page.get_by_label("Explain").select_option("success_rate")
    shows(page, "The success rate was")
    page.goto(f"{BUSY}#/failures?since=24h&limit=2")
    expect(page.locator("tbody tr")).to_have_count(2)
    looks_right(page, "failures")
    tasks = int(page.locator("td[data-name=Tasks]").first.inner_text())
    with page.expect_download() as saved:
        page.get_by_role("button", name="Export").first.click()
    cases = [json.loads(line) for line in saved.value.path().read_text().splitlines()]
    assert abs(len(cases) - tasks) <= 2 and "question" in cases[0], (len(cases), tasks)
    page.get_by_role("link", name="show more").click()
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
    rates = page.locator(".js-plotly-plot").first.evaluate("plot => plot.data.at(-1).y")
    assert rates[0] == rates[-2] == 1 and None in rates[1:-2], rates


def a_phone_in_the_dark(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    for name, charts in [("overview", 6), ("tasks", 0), ("budgets", 0), ("sql", 0)]:
        page.goto(f"{BUSY}#/{name}")
        expect(page.locator("nav [aria-current]")).to_have_text(re.compile(name, re.IGNORECASE))
        looks_right(page, f"phone-{name}", charts)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
    assert page.locator("header").bounding_box()["height"] < 100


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
        filters_stay_in_view_and_in_focus,
        sql_keeps_drafts_and_orders_charts,
        failures_and_their_causes,
        a_failed_label_is_shown_on_later_tasks,
        lines_break_where_no_task_ran,
        a_phone_in_the_dark,
    ]:
        step(page)
        assert problems == [], problems
