"""Starting the explorer and Chromium, and using the page as a person does."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
PATIENCE = 60_000  # milliseconds; only a failure waits so long


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def require_chromium():
    import pytest

    if not find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need chromium or google-chrome on PATH.")


@contextmanager
def explorer(*arguments):
    """The address of a running `propto explore`."""
    command = [sys.executable, "-c", "from propto.cli import main; main()", "explore", "--no-browser"]
    command += [*([] if "--port" in arguments else ["--port", "0"]), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _QUIET)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=flags)
        try:
            yield browser
        finally:
            browser.close()


def open_page(page, address):
    page.set_default_timeout(PATIENCE)
    page.goto(address)
    settle(page)
    return page


def settle(page, state=None):
    """Wait until the page is current or has failed, or for one of those states."""
    states = [state] if state else ["current", "failed"]
    page.locator(", ".join(f"html[data-state={each}]" for each in states)).wait_for(state="attached")


def answered(page, action):
    """Do something, and wait for the page to answer it."""
    page.evaluate("delete document.documentElement.dataset.state")
    action()
    settle(page)


def slider(page, title):
    """The handle of the slider whose title starts so."""
    titled = page.locator(".bk-slider-title", has_text=re.compile(f"^{re.escape(title)}[,:] "))
    return page.locator(".slider", has=titled).get_by_role("slider")


def turn_to(page, view):
    button = page.get_by_role("button", name=view, exact=True)
    if "bk-active" not in button.get_attribute("class"):
        answered(page, button.click)


def choose(page, example):
    if page.locator(".examples select").input_value() != example:
        answered(page, lambda: page.locator(".examples select").select_option(example))
