import re
import shutil

from greywatch.bundle import shipped
from tests.service.console.operating import expect, fact, heartbeat, poll_now, press, rows, tab_to


def test_a_new_service_says_how_to_get_traffic_in_and_then_charts_it(start_service, visit):
    service = start_service(prefix="/ids")
    page = visit(service)
    expect(page.get_by_text(f"greywatch sensor --interface eth0 --url {service.url[:-1]}")).to_be_visible()

    service.attack("U2R", "198.51.100.7")
    service.attack("Probe", "203.0.113.5", "203.0.113.6", minute=5)
    service.attack("normal", "10.0.0.2")
    poll_now(page)
    expect(page.locator(".tiles b")).to_have_text(["3", "120", "90", "0 of 0"])
    expect(page).to_have_title("(3) Overview · Greywatch")
    expect(rows(page).locator(".severity")).to_have_text(["Critical", "Low", "Low"])
    legend = page.get_by_role("region", name="Alerts by class").get_by_role("listitem")
    for period in ("Last 15 minutes", "Last 6 hours", "Last 24 hours", "Last 7 days"):
        page.get_by_label("Period").select_option(period)
        expect(legend).to_have_text(["DoS 0", "Probe 60", "R2L 0", "U2R 30", "Whole period"])

    chart = page.get_by_role("slider", name="Alerts by class")
    tab_to(chart)
    page.keyboard.press("Home")
    expect(chart).to_have_attribute("aria-valuetext", re.compile(r":00:00: DoS 0, Probe 0, R2L 0, U2R 0$"))
    expect(legend.nth(1)).to_have_text("Probe 0")


def test_sensors_show_their_drops_and_gaps_and_a_stopped_one_can_be_forgotten(service, visit):
    heartbeat(service, "edge", packets=9900, drops=100, gap=[1_699_999_800, 1_700_000_000])
    heartbeat(service, "../old", stopping=True)
    page = visit(service, "sensors")
    edge = rows(page).filter(has_text="Listening").get_by_role("cell")
    expect(edge).to_contain_text(["edge", "Listening", "ago", "9,900", "100 (1%)"])
    gap = page.get_by_role("table", name="Gaps").get_by_role("cell")
    expect(gap).to_have_text(["edge", "2023-11-14 22:10:00", "2023-11-14 22:13:20", "3 min 20 s"])

    page.once("dialog", lambda question: question.accept())
    press(page, "Forget ../old")
    expect(page.locator("#toast")).to_have_text("Sensor forgotten.")
    assert [sensor["name"] for sensor in service.http.get("sensors").json()["sensors"]] == ["edge"]


def test_silence_is_judged_by_the_services_clock(service, visit):
    heartbeat(service, "edge")
    page = visit(service, "models")
    page.clock.set_system_time("2100-01-01T00:00:00Z")
    press(page, "Sensors", "link")
    expect(rows(page)).to_contain_text("Listening")

    def much_later(route):
        answer = route.fetch()
        route.fulfill(response=answer, headers=answer.headers | {"date": "Fri, 01 Jan 2100 00:00:00 GMT"})

    page.route("**/sensors", much_later)
    poll_now(page)
    expect(rows(page)).to_contain_text("Silent")
    page.unroute_all(behavior="wait")


def test_models_reload_and_a_damaged_bundle_is_explained(start_service, visit, tmp_path):
    folder = shutil.copytree(shipped()["kdd99"], tmp_path / "ours")
    page = visit(start_service(models=(str(folder),)), "models", refusals=True)
    expect(fact(page.get_by_role("region", name="ours"), "Schema")).to_have_text("kdd99")

    shutil.copytree(shipped()["live"], folder, dirs_exist_ok=True)
    press(page, "Reload models")
    expect(page.locator("#toast")).to_have_text("Models reloaded.")
    expect(fact(page, "Schema")).to_have_text("live")

    (folder / "manifest.json").write_text("{")
    press(page, "Reload models")
    expect(page.locator("#toast")).to_contain_text("is damaged")
    expect(fact(page, "Schema")).to_have_text("live")


def test_the_theme_follows_the_system_until_one_is_chosen(service, visit):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, re.findall(r"\d+", colour))) / (3 * 255)

    page = visit(service, color_scheme="dark")
    assert brightness() < 0.2
    page.get_by_label("Theme").select_option("Light")
    page.reload()
    assert brightness() > 0.8
