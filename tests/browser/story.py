"""An operator's night, on the stage that tests/tests/e2e/console/browser.rs has set."""

import json
import re
import sys
from urllib.parse import quote

from harness import ADMIN, Console, console_at
from playwright.sync_api import expect

STAGE = json.loads(sys.argv[1])
MARKUP: str = STAGE["markup"]
ESCAPED = quote(MARKUP, safe="")


def signs_in(console: Console) -> None:
    reply = console.page.goto(f"{console.url}/ui")
    assert reply and "default-src 'none'" in reply.headers["content-security-policy"]
    console.sign_in("ada", "wrong")
    expect(console.page.get_by_role("alert")).to_contain_text("no such password")
    console.sign_in(*ADMIN)


def sees_what_is_wrong(console: Console) -> None:
    expect(console.title).to_have_text("source has failed")
    problem = console.page.get_by_role("article").first
    for words in ["source has stopped", "customers@3", "email", "WAL", "billing", "Mend customers@3"]:
        expect(problem).to_contain_text(words)
    expect(problem).to_be_in_viewport(ratio=1)
    expect(problem).to_contain_text("rename: {mail: email}")
    expect(console.page.locator(".flow .node.bad strong")).to_have_text(["source", "customers@3"])
    expect(console.page.locator(".flow .node").filter(has_text="customers@2")).to_contain_text("stalled")
    expect(console.page.locator(".flow .node.warn")).to_contain_text("2 dead letters")

    problem.get_by_role("link", name="source").click()
    expect(console.page.get_by_role("term").filter(has_text="Retained WAL")).to_be_visible()
    expect(console.page.get_by_role("img", name=re.compile("^(Rate|Lag): at most"))).to_have_count(2)


def the_theme_follows_the_system_until_one_is_chosen(console: Console) -> None:
    page, light, dark = console.page, "rgb(245, 247, 249)", "rgb(14, 19, 24)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_label("Theme").select_option("Light")
    page.reload()
    expect(console.title).to_have_text("source")
    expect(page.locator("body")).to_have_css("background-color", light)


def nothing_scrolls_sideways_on_a_phone_and_markup_stays_text(console: Console) -> None:
    page = console.page
    page.set_viewport_size({"width": 360, "height": 740})
    for address, title, words in [
        ("", "source has failed", MARKUP),
        ("connectors", "Connectors", MARKUP),
        (f"connectors/{ESCAPED}", MARKUP, "connection.url"),
        (f"options/{ESCAPED}", MARKUP, "connection.url"),
        ("contracts", "Contracts", "v3"),
        ("contracts/customers", "customers", "breaks"),
        ("topics", "Topics", MARKUP),
        ("topics/customers.v2", "customers.v2", '{"id":9007199254740993,"name":"<img src=x'),
        ("dead-letters", "Dead letters", MARKUP),
        (f"dead-letters/{ESCAPED}", MARKUP, "plain"),
        ("workers", "Workers", MARKUP),
    ]:
        console.visit(address, title)
        expect(page.get_by_role("main")).to_contain_text(words)
        expect(page.locator("main img, main b")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, f"#/{address} is too wide"
    page.set_viewport_size({"width": 1280, "height": 800})


def mends_the_contract_and_cuts_over_by_keyboard(console: Console) -> None:
    page, keyboard = console.page, console.page.keyboard
    console.visit("", "source has failed")
    console.tab_to(page.get_by_role("link", name="Open customers"))
    keyboard.press("Enter")
    expect(console.title).to_be_focused()
    expect(page.get_by_role("row").filter(has_text="full_name").first).to_contain_text("breaks new readers")

    console.button("Take a row from the table").click()
    expect(page.get_by_label("Preview of customers@3")).to_contain_text("does not fit")
    page.get_by_label("Sample row").fill('{"row": {"id": 9007199254740993, "full_name": "<b>Ada</b>"}}')
    console.button("Preview").click()
    expect(page.get_by_label("Preview of customers@2")).to_contain_text('9007199254740993, "name": "<b>Ada</b>"')

    console.api("PUT", "/contracts/customers/versions/3", STAGE["mended"])
    expect(page.get_by_label("customers@3", exact=True)).to_contain_text("active")
    billing = page.get_by_role("row").filter(has_text="billing")
    console.title.focus()
    console.tab_to(console.button("Cut over", billing))
    keyboard.press("Enter")
    expect(console.dialog).to_contain_text("customers_v3")
    console.tab_to(console.button("Cut over", console.dialog))
    keyboard.press("Enter")
    expect(billing).to_contain_text("customers@3")

    console.button("Retire", page.get_by_label("customers@2", exact=True)).click()
    expect(console.button("Retire", console.dialog)).to_be_disabled()
    keyboard.press("Escape")
    expect(console.dialog).to_be_hidden()


def sends_dead_letters_again(console: Console) -> None:
    console.visit("", "needs attention")
    console.page.get_by_role("link", name="Open dead letters").click()
    letters = console.page.locator("article.letter")
    expect(letters).to_have_count(2)
    console.button("Send all again").click()
    console.button("Send again", console.dialog).click()
    expect(console.toast).to_contain_text("1 sent again, 1 held back")
    console.button("Close", console.toast).click()
    expect(letters).to_have_text([re.compile("newer record with the same key")])
    console.button("Dismiss", letters).click()
    expect(letters).to_have_count(0)
    console.visit("", "Everything is running")


def fills_in_the_form(console: Console) -> None:
    page = console.page
    console.visit("new", "New connector")
    page.get_by_role("button", name="JdbcSinkConnector io.debezium").click()
    contracts = page.get_by_label("contracts", exact=True)
    contracts.press_sequentially("customers")
    expect(contracts).to_have_accessible_description(re.compile("a sink reads one version"))
    page.keyboard.type("@3")
    expect(contracts).to_have_attribute("aria-invalid", "false")
    console.button("Create").click()
    expect(page.get_by_label("name", exact=True)).to_be_focused()
    for option, value in {**STAGE["sink"], "name": "crm", "connection.username": "nobody"}.items():
        page.get_by_label(option, exact=True).fill(value)
    console.button("Test connection").click()
    expect(page.get_by_role("alert")).to_contain_text("nobody")
    page.get_by_label("connection.username", exact=True).fill(STAGE["sink"]["connection.username"])
    console.button("Create").click()
    expect(console.title).to_have_text("crm")

    page.get_by_role("link", name="Edit options").click()
    page.get_by_label("Find or add an option").fill("tasks.max")
    page.get_by_label("tasks.max", exact=True).fill("2")
    console.button("Save and restart").click()
    expect(page.get_by_label("Tasks").get_by_text("running")).to_have_count(2)
    console.button("Pause").click()
    expect(page.get_by_role("main")).to_contain_text("It is paused")
    console.button("Resume").click()
    expect(page.get_by_label("Tasks").get_by_text("running")).to_have_count(2)


def finds_one_of_500_connectors(console: Console) -> None:
    def sink(name: str) -> object:
        config = {"connector.class": "FileStreamSink", "topics": "customers.v3", "file": f"{STAGE['folder']}/{name}"}
        return {"name": name, "config": config, "initial_state": "STOPPED"}

    console.api("POST", "/apply", {"connectors": [sink(f"export-{number}") for number in range(500)]})
    console.visit("", "Nothing has failed")
    expect(console.page.get_by_role("link", name=re.compile(r"4\d\d more readers"))).to_be_visible()
    console.visit("connectors", "Connectors")
    expect(console.page.get_by_role("main")).to_contain_text("50 of 504")
    console.page.keyboard.type("/export-499")
    expect(console.page.get_by_role("row")).to_have_count(2)


def other_roles_see_less(console: Console) -> None:
    page = console.page
    console.button("Sign out").click()
    console.sign_in("", "reader-token")
    expect(page.get_by_role("complementary")).to_contain_text("read-only")
    for address, words in [
        ("connectors/billing", "********"),
        ("contracts/customers", "breaks"),
        ("topics/customers.v2", "Records are for admins"),
    ]:
        console.visit(address, "")
        expect(page.get_by_role("main")).to_contain_text(words)
        expect(page.get_by_role("main").get_by_role("button").filter(has_not_text="Show more")).to_have_count(0)
    console.visit("new", "Not allowed")

    console.button("Sign out").click()
    console.sign_in("", "ci-token")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Contracts"])
    console.visit("contracts/customers", "customers")
    expect(page.get_by_role("main")).to_contain_text("breaks")
    expect(page.get_by_role("alert")).to_have_count(0)


with console_at(STAGE["url"]) as opened:
    signs_in(opened)
    sees_what_is_wrong(opened)
    the_theme_follows_the_system_until_one_is_chosen(opened)
    nothing_scrolls_sideways_on_a_phone_and_markup_stays_text(opened)
    mends_the_contract_and_cuts_over_by_keyboard(opened)
    sends_dead_letters_again(opened)
    fills_in_the_form(opened)
    finds_one_of_500_connectors(opened)
    other_roles_see_less(opened)
