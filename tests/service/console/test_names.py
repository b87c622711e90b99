"""Names come from bundles, sensors and operators, and may be any text."""

import csv
import io
import re

import pytest
from msgspec.structs import replace

from greywatch.bundle import load_bundle, save_bundle
from tests.service.console.operating import downloaded, expect, fact, heartbeat, press, rows

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"
FORMULA = "=1+1 & #/?%"
LONG = "W" * 64
CLASSES = {"DoS": "__proto__", "Probe": MARKUP, "R2L": "guess,port=22", "U2R": LONG}
UNNAMED = re.compile(
    r"- (?:button|link|textbox|combobox|checkbox|slider|table|region)(?::|$| \[)", re.MULTILINE
)


@pytest.fixture
def service(start_service, tmp_path):
    bundle, folder = load_bundle("kdd99"), tmp_path / "<i>ours"
    manifest = replace(
        bundle.manifest, classes=tuple(CLASSES.get(name, name) for name in bundle.manifest.classes)
    )
    save_bundle(folder, manifest, {part: bundle.read(part) for part in manifest.files})
    service = start_service(models=(str(folder),))
    for number, label in enumerate(CLASSES):
        source, target = f"2001:db8:1111:2222:3333:4444:5555:{number + 1}", "10.0.0.9"
        service.attack(label, source, target=target, minute=30 * number, sensor=FORMULA)
    for name in (MARKUP, LONG):
        heartbeat(service, name, gap=[1, 2])
    service.http.post(
        "allow", json={"rule": f"192.0.2.1,class={MARKUP}", "note": MARKUP + LONG}
    ).raise_for_status()
    return service


def test_any_name_stays_text_and_fits_a_phone_and_every_control_has_a_name(service, visit):
    by_label = {incident["label"]: incident["id"] for incident in service.incidents()}
    page = visit(service, viewport={"width": 320, "height": 640})
    for route, names in {
        "": CLASSES.values(),
        "incidents": CLASSES.values(),
        f"incidents/{by_label[MARKUP]}": [MARKUP, FORMULA, "<i>ours"],
        f"incidents/{by_label[LONG]}": [LONG],
        "sensors": [MARKUP, LONG],
        "allow": [MARKUP + LONG],
        "models": ["<i>ours", *CLASSES.values()],
    }.items():
        page.goto(f"{service.url}#/{route}")
        for name in names:
            expect(page.locator("main bdi").filter(has_text=name).first).to_have_text(name)
        assert page.locator("main img, main i").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 320, route
        assert not UNNAMED.search(page.locator("body").aria_snapshot()), route


def test_any_name_works_as_a_filter_and_is_no_formula_in_the_export(service, visit):
    page = visit(service, "sensors")
    press(page, FORMULA, "link")
    expect(page.get_by_role("combobox", name="Sensor")).to_have_value(FORMULA)
    page.get_by_role("combobox", name="Class").select_option(MARKUP)
    expect(rows(page)).to_have_count(1)
    (row,) = csv.DictReader(io.StringIO(downloaded(page, "Export CSV")[1]))
    assert (row["label"], row["sensor"]) == (MARKUP, f"'{FORMULA}")


def test_a_class_cannot_add_terms_to_a_rule(service, visit):
    (incident,) = service.incidents(label=CLASSES["R2L"])
    page = visit(service, f"incidents/{incident['id']}")
    expect(fact(page, "Id")).to_have_text(incident["id"])
    press(page, "Allow this traffic…")
    press(page, "Add rule")
    expect(page.get_by_role("dialog")).to_contain_text("The class has a comma")
