"""The system's Chromium, signed in to a hub."""

import contextlib
import shutil
import tempfile

from playwright.sync_api import expect, sync_playwright

from rig.home import SCRATCH

TIMEOUT_MS = 60_000


@contextlib.contextmanager
def chromium(tools):
    """With a home of its own, so that it can outlive several throwaway users."""
    program = shutil.which("chromium", path=tools)
    assert program, "chromium is not installed"
    expect.set_options(timeout=TIMEOUT_MS)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as home, sync_playwright() as playwright:
        env = {"HOME": home, "PATH": str(tools), "LANG": "C.UTF-8"}
        browser = playwright.chromium.launch(executable_path=program, env=env, args=["--disable-gpu"])
        with contextlib.closing(browser):
            yield browser


def open_dashboard(browser, hub, **options):
    """A page whose `errors` has its script errors, and what its security policy blocked."""
    page = browser.new_context(**options).new_page()
    page.set_default_timeout(TIMEOUT_MS)
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.goto(hub.sign_in_url(), wait_until="commit")
    expect(page.get_by_role("status")).to_have_text("Live")
    return page


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def confirm(page, name):
    """Press a button that asks first, and agree."""
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    button(page, name).click()
    assert asked, f"{name} did not ask for confirmation"
