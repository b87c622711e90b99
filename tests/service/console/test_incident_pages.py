import csv
import io
import json
import re

from tests.service.console.operating import downloaded, expect, fact, poll_now, press, rows, tab_to, type_into

SCANNER, GUESSER = "203.0.113.5", "198.51.100.7"


def test_an_incident_is_found_read_and_triaged_by_keyboard(service, visit):
    service.attack("Probe", SCANNER)
    (incident,) = service.incidents()
    whole = service.http.get(f"incidents/{incident['id']}").json()
    page = visit(service, timezone_id="Asia/Kolkata")

    press(page, "Incidents", "link")
    expect(page.get_by_role("heading", name="1 incident")).to_be_visible()
    press(page, incident["summary"], "link")
    expect(page.get_by_role("heading", level=1)).to_have_text(incident["summary"])
    assert page.url == f"{service.url}#/incidents/{incident['id']}"
    for name, value in {
        "Source": SCANNER,
        "Flagged flows": "30",
        "First seen": "2023-11-15 17:30:00",
    }.items():
        expect(fact(page, name)).to_have_text(value)
    technique = page.get_by_role("link", name="T1595 Active Scanning")
    expect(technique).to_have_attribute("href", "https://attack.mitre.org/techniques/T1595/")
    expect(page.locator(".features li > code")).to_have_text([one["name"] for one in whole["features"]])
    pictures = page.get_by_role("img", name="RGB image")
    expect(pictures).to_have_count(8)
    fills = pictures.first.locator("rect").evaluate_all("all => all.map(one => getComputedStyle(one).fill)")
    assert fills == ["rgb({}, {}, {})".format(*pixel) for row in whole["images"][0] for pixel in row]

    for button, status, shown in [
        ("Acknowledge", "acknowledged", "Acknowledged"),
        ("Close", "closed", "Closed"),
        ("Mark as false", "false", "False alarm"),
        ("Reopen", "open", "Open"),
    ]:
        press(page, button)
        expect(page.locator(".status")).to_have_text(shown)
        expect(page.get_by_role("button", name=button)).to_be_focused()
        assert service.incidents()[0]["status"] == status

    press(page, "Back to incidents", "link")
    expect(page.get_by_role("link", name=incident["summary"])).to_be_focused()


def test_filters_are_kept_in_the_url_and_apply_to_the_export(service, visit):
    service.attack("Probe", SCANNER, "10.0.0.77")
    service.attack("R2L", GUESSER, minute=30)
    page = visit(service, "incidents", timezone_id="Europe/Berlin")
    expect(rows(page)).to_have_count(3)

    page.get_by_role("combobox", name="Class").select_option("Probe")
    expect(rows(page)).to_have_count(2)
    type_into(page, "Source", "203.0.113.0/24\n")
    expect(rows(page)).to_contain_text([SCANNER])
    expect(rows(page)).to_have_count(1)
    page.reload()
    expect(page.get_by_role("combobox", name="Class")).to_have_value("Probe")
    expect(page.get_by_label("Source", exact=True)).to_have_value("203.0.113.0/24")
    name, content = downloaded(page, "Export CSV")
    assert (name, [row["source"] for row in csv.DictReader(io.StringIO(content))]) == (
        "incidents.csv",
        [SCANNER],
    )
    page.go_back()
    expect(rows(page)).to_have_count(2)

    press(page, "Clear filters")
    page.get_by_role("combobox", name="Severity").select_option("Critical or high")
    expect(page).to_have_url(f"{service.url}#/incidents?severity=critical&severity=high")
    expect(rows(page)).to_have_text([re.compile("10.0.0.77")])

    press(page, "Clear filters")
    page.get_by_label("Since").fill("2023-11-15T13:15")
    expect(rows(page)).to_have_text([re.compile(GUESSER)])
    page.reload()
    expect(page.get_by_label("Since")).to_have_value("2023-11-15T13:15")
    page.get_by_role("combobox", name="Status").select_option("Closed")
    expect(page.get_by_text("No incident matches these filters.")).to_be_visible()


def test_a_bad_filter_is_explained_and_stays_to_be_mended(service, visit):
    page = visit(service, "incidents?target=10.0.0.300", refusals=True)
    expect(page.locator(".problem")).to_contain_text("10.0.0.300")
    expect(page.get_by_label("Target")).to_have_value("10.0.0.300")


def test_pages_go_both_ways(service, visit):
    service.attack("Probe", *(f"203.0.{number}.5" for number in range(103)))
    page = visit(service, "incidents?label=Probe")
    for link, first, count in [("Older", 52, 50), ("Older", 2, 3), ("Newer", 52, 50), ("Newest", 102, 50)]:
        page.get_by_role("link", name=link).click()
        expect(rows(page).first).to_contain_text(f"203.0.{first}.5 ")
        expect(rows(page)).to_have_count(count)
    assert page.url.endswith("#/incidents?label=Probe")


def test_polling_keeps_focus_selection_and_half_typed_text(service, visit):
    service.attack("Probe", SCANNER)
    page = visit(service, "incidents")
    press(page, re.compile(f"Select: {SCANNER}"), "checkbox", "Space")
    box = page.get_by_role("checkbox", name=f"Select: {SCANNER}")

    service.attack("R2L", GUESSER, minute=30)
    expect(rows(page)).to_have_count(2)  # by the page's own timer
    expect(box).to_be_focused()
    expect(box).to_be_checked()
    expect(rows(page).first.get_by_role("checkbox")).not_to_be_checked()

    type_into(page, "Source", "203.0.")
    service.attack("Probe", "192.0.2.1", minute=60)
    poll_now(page)
    expect(rows(page)).to_have_count(3)
    expect(page.get_by_label("Source", exact=True)).to_be_focused()
    expect(page.get_by_label("Source", exact=True)).to_have_value("203.0.")


def test_several_are_marked_at_once_and_their_flows_exported(service, visit):
    service.attack("Probe", SCANNER, GUESSER)
    page = visit(service, "incidents?status=open&model=kdd99")
    press(page, "Export false alarms' flows")
    expect(page.locator("#toast")).to_contain_text("There are none")

    press(page, "Select all", "checkbox", "Space")
    press(page, "Mark as false")
    expect(page.locator("#toast")).to_have_text("2 incidents marked as false.")
    expect(rows(page)).to_have_count(0)
    _, content = downloaded(page, "Export false alarms' flows")
    assert {json.loads(line)["src_ip"] for line in content.splitlines()} == {SCANNER, GUESSER}


def test_a_rule_starts_from_its_incident_and_is_managed_on_the_list(start_service, visit):
    service = start_service(allow=("192.0.2.1",))
    service.attack("R2L", GUESSER)
    page = visit(service, f"incidents/{service.incidents()[0]['id']}", refusals=True)

    press(page, "Allow this traffic…")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Allow this traffic…")).to_be_focused()
    page.keyboard.press("Enter")
    type_into(page, "Port or range", "99999")
    type_into(page, "Note", "Our own audit\n")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("port up to 65535")
    type_into(page, "Port or range", "23\n")
    expect(page.locator(".status")).to_have_text("Closed")
    service.attack("R2L", GUESSER, minute=60)
    assert len(service.incidents()) == 1

    rule = f"source={GUESSER},target=10.0.0.9,port=23,class=R2L"
    press(page, "Allow-list", "link")
    expect(rows(page)).to_contain_text(["192.0.2.1noneBy --allow", f"{rule}Our own audit"])
    expect(page.get_by_role("button", name="Remove")).to_have_count(1)
    page.once("dialog", lambda question: question.accept())
    press(page, f"Remove {rule}")
    expect(rows(page)).to_have_count(1)

    press(page, "Add rule…")
    tab_to(page.get_by_role("button", name="Add rule", exact=True))
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("An empty rule would allow everything.")
