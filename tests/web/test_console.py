"""The console, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def browser(need):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a breach of the policy or a request to another host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
    yield page
    page.close()
    assert not faults


def weights(daemon):
    lines = daemon.request("/metrics")[1].splitlines()
    return [line for line in lines if line.startswith("monitor_weight") and '"default"' in line]


def test_false_alarm_changes_the_weights_and_undo_restores_them(site, page):
    site.run("shaky", faulty=40)
    before = weights(site.daemon)
    page.goto(f"{site.daemon.url}/#/alarms")
    card = page.get_by_role("article").filter(has_text="shaky").filter(has_text="Unusual")
    expect(card).to_contain_text("Vibration")
    expect(card.get_by_role("img", name="vibration from")).to_be_visible()
    card.get_by_role("button", name="False alarm").click()
    expect(card.get_by_role("button", name="False alarm")).to_have_attribute("aria-pressed", "true")
    assert weights(site.daemon) != before
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_contain_text("Undone")
    assert weights(site.daemon) == before

    card.get_by_role("button", name="False alarm").click()
    card.get_by_role("button", name="Accept as new normal").click()
    expect(card).to_contain_text("Cleared")


def test_markup_stays_text_and_the_keyboard_is_enough(site, page):
    alarm_id, note = site.overheat("guarded-named"), "<b>hot</b><script>alert(1)</script>"
    assert "default-src 'none'" in page.goto(site.daemon.url).headers["content-security-policy"]
    expect(page.get_by_role("searchbox")).to_be_visible()
    page.keyboard.type("/hall 2")
    expect(page.get_by_role("listitem")).to_have_text([re.compile("<img src=x onerror")])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_label("Note").press_sequentially(note)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_contain_text(f": {note}")
    expect(page.locator("main img, main b, main script")).to_have_count(0)
    page.keyboard.press("u")
    page.get_by_role("button", name="Acknowledge").press("Enter")
    site.client.wait("monitor/alarm/guarded-named", event="acknowledged", alarm_id=alarm_id)


def test_a_drag_reports_a_missed_fault(site, page):
    machine = "odd?id %2F&"
    last = site.run(machine, healthy=900) + 899
    page.goto(site.daemon.url)
    page.get_by_role("searchbox").fill(machine)
    page.get_by_role("link", name=machine).click()
    expect(page.get_by_role("button", name="15 min")).to_have_attribute("aria-pressed", "true")
    box = page.locator(".ground").first.bounding_box()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 20)
    page.mouse.up()
    page.get_by_role("button", name="Report missed fault").click()
    expect(page.get_by_role("listitem").filter(has_text="Fault at")).to_be_visible()
    [label] = site.daemon.get("/api/machines/odd%3Fid%20%252F%26/labels")
    assert label["label"] == "alarm"
    assert label["stretch"] == pytest.approx([last - 270, last - 180], abs=2)


def test_the_boundary_moves_as_labels_arrive(site, page):
    def teach(label, x, y):
        site.client.publish(
            "monitor/feedback/drawn-1", {"label": label, "reading": {"x": x, "y": y}}
        )

    teach("alarm", 2, 2)
    teach("normal", -2, -2)
    page.goto(f"{site.daemon.url}/#/learning/drawn")
    expect(page.get_by_role("img", name="2 labels by x and y")).to_be_visible()
    before = page.locator(".boundary").get_attribute("d")
    teach("normal", 1, -1)
    expect(page.get_by_role("img", name="3 labels by x and y")).to_be_visible()
    assert before
    assert page.locator(".boundary").get_attribute("d") not in ("", before)


def test_every_view_fits_a_phone(site, page):
    site.overheat(machine := "guarded-" + "long" * 30)
    page.set_viewport_size({"width": 360, "height": 740})
    views = {"": ".machine", "alarms": ".plot", f"machines/{machine}": ".selectable"}
    for view, drawn in (views | {"learning": ".weights"}).items():
        page.goto(f"{site.daemon.url}/#/{view}")
        expect(page.locator(drawn).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view


def test_it_signs_in_and_says_when_the_daemon_is_lost(guarded_daemon, page):
    page.goto(guarded_daemon.url)
    page.get_by_label("Access token").fill("guess")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    page.get_by_label("Access token").fill(guarded_daemon.env["MONITOR_TOKEN"])
    page.keyboard.press("Enter")
    expect(page.get_by_text("No machine has sent a reading yet")).to_be_visible()

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("Connection to the daemon lost")
    assert page.title().startswith("NO CONNECTION")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)
