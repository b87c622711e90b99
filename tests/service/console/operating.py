"""What an operator does to a page, and where they look."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

MOST_TABS = 150


def tab_to(target):
    """Reaches an element with the Tab key alone."""
    expect(target).to_be_visible()
    for _ in range(MOST_TABS):
        if target.evaluate("element => element === document.activeElement"):
            return
        target.page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


def press(page, name, role="button", key="Enter"):
    tab_to(page.get_by_role(role, name=name, exact=isinstance(name, str)).first)
    page.keyboard.press(key)


def type_into(page, label, text):
    tab_to(page.get_by_label(label, exact=True))
    page.keyboard.type(text)


def poll_now(page):
    """As when the tab comes back into view."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def rows(page):
    return page.locator("tbody tr")


def fact(scope, name):
    return scope.locator(f"dt:text-is('{name}') + dd")


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.suggested_filename, download.value.path().read_text()


def heartbeat(service, name, **fields):
    beat = {"name": name, "run": "first", "live": True, "started": 1_700_000_000, "now": 1_700_000_100}
    beat |= {"packets": 0, "drops": 0, "lost_records": 0, "spooled_records": 0}
    service.http.post("heartbeat", json=beat | fields).raise_for_status()
