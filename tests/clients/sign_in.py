"""Signs in to the dashboard at the given address through its provider, as three people."""

import re
import sys

from chromium import launch
from playwright.sync_api import expect, sync_playwright

server = f"http://{sys.argv[1]}"
expect.set_options(timeout=60_000)


def sign_in(browser, name):
    page = browser.new_context().new_page()
    # The provider's own pages ask for a font from elsewhere.
    page.route(re.compile(r"^(?!http://127\.0\.0\.1)"), lambda route: route.abort())
    page.goto(server)
    page.get_by_role("link", name="Sign in with").click()
    page.fill("[name=login]", name)
    page.fill("[name=password]", "any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
    return page


with sync_playwright() as playwright:
    browser = launch(playwright)
    for name, shown in [("support", "PRIVATE"), ("finance", "needs the right text")]:
        page = sign_in(browser, name)
        expect(page.locator("header")).to_contain_text(f"{name}@example.com")
        page.goto(f"{server}/#/trace?id=t1")
        expect(page.locator("main")).to_contain_text(shown)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("link", name="Sign in with")).to_be_visible()
    expect(sign_in(browser, "visitor").locator("body")).to_contain_text("is in no group")
