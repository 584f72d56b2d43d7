"""Times each page of the dashboard in Chromium, from opening it by its address until its figures are on the screen."""

import shutil
import statistics
import sys
import time

from playwright.sync_api import Page, sync_playwright

ROUNDS = 5
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def milliseconds(page: Page, address: str, selector: str) -> float:
    page.goto("about:blank")
    started = time.perf_counter()
    page.goto(address, wait_until="commit")
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling=10, timeout=20_000)
    return 1000 * (time.perf_counter() - started)


with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page(bypass_csp=True)
    server = f"http://{sys.argv[1]}"
    trace = page.request.get(f"{server}/api/v1/tasks?agent=coder&until=10h").json()["rows"][0]["trace_id"]
    for name, path, selector in [
        ("Overview, its figures", "overview", ".tile"),
        ("Overview, its last chart", "overview", ".grid > :last-child .scatterlayer .trace"),
        ("Tasks", "tasks", "tbody tr"),
        ("Tasks by cost", "tasks?sort=-cost_usd", "tbody tr"),
        ("One trace", f"trace?id={trace}", ".spans tbody tr"),
        ("Canary", "canary?baseline=v42&candidate=v43", ".verdict"),
        ("Alerts", "alerts", ".card"),
        ("Reports", "reports", ".card"),
        ("Budgets", "budgets", "tbody tr"),
        ("SQL", "sql", ".schema details"),
        ("Review", "review", ".spans tbody tr"),
        ("Doctor", "doctor", "tbody tr"),
    ]:
        times = [milliseconds(page, f"{server}/#/{path}", selector) for _ in range(ROUNDS)]
        print(f"| Page: {name} | {ROUNDS} | {statistics.median(times):.0f} | {max(times):.0f} |", flush=True)
