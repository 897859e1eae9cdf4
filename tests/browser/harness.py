"""Headless Chromium on a worker's console, watched for what no page may do."""

import base64
import json
import shutil
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Locator, Page, expect, sync_playwright

PATIENCE_MS = 60_000
ADMIN = ("ada", "pw:öf-ada")
# Without these the browser itself calls home.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Console:
    def __init__(self, page: Page, url: str) -> None:
        self.page = page
        self.url = url
        self.offences: list[str] = []
        page.on("pageerror", lambda error: self.offences.append(f"an exception: {error}"))
        page.on("dialog", lambda dialog: self.offences.append(f"a script ran: {dialog.message}"))
        page.on("request", lambda request: self.note_request(request.url))
        page.on("console", lambda message: self.note_message(message.text))

    def note_request(self, url: str) -> None:
        if not url.startswith(f"{self.url}/"):
            self.offences.append(f"an outside request: {url}")

    def note_message(self, text: str) -> None:
        # A refusal by the worker is logged too, and some are asked for.
        if not text.startswith("Failed to load resource"):
            self.offences.append(f"the browser says: {text}")

    def api(self, method: str, path: str, body: object = None) -> Any:
        """What someone does from the command line meanwhile."""
        headers = {"authorization": "Basic " + base64.b64encode(":".join(ADMIN).encode()).decode()}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.loads(reply.read() or "null")

    def sign_in(self, user: str, secret: str) -> None:
        self.page.get_by_label("User").fill(user)
        self.page.get_by_label("Password or token").fill(secret)
        self.page.keyboard.press("Enter")

    def visit(self, address: str, title: str) -> None:
        self.page.goto(f"{self.url}/ui#/{address}")
        expect(self.title).to_contain_text(title)

    def button(self, name: str, within: Locator | None = None) -> Locator:
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def tab_to(self, target: Locator) -> None:
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("it => it === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"the Tab key does not reach {target}")

    @property
    def title(self) -> Locator:
        return self.page.get_by_role("heading", level=1)

    @property
    def dialog(self) -> Locator:
        return self.page.get_by_role("dialog")

    @property
    def toast(self) -> Locator:
        return self.page.get_by_role("status")


@contextmanager
def console_at(url: str) -> Iterator[Console]:
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH: run ./dev setup"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(PATIENCE_MS)
        console = Console(page, url)
        try:
            yield console
        except Exception:
            print(f"{console.offences}\nThe page reads:\n{page.inner_text('body')[:3000]}")
            raise
        assert not console.offences, console.offences
