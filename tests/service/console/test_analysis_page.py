from tests.service.console.operating import expect, fact, press, rows

DROP = """([bytes, name]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def choose(page, name, content):
    with page.expect_file_chooser() as chooser:
        press(page, "Choose a file…")
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def test_a_capture_dropped_on_any_page_is_analysed_apart(start_service, visit, scan):
    page = visit(start_service(prefix="/ids", models=("kdd99", "live")), "incidents")
    expect(page.get_by_text("No incidents so far.")).to_be_visible()
    page.evaluate(DROP, [list(scan.path.read_bytes()), "<b>scan.pcap"])
    expect(page.get_by_role("region", name="Result")).to_contain_text(f"<b>scan.pcap{scan.packets:,} packets")

    rows(page).get_by_role("link").click()
    expect(fact(page, "Source")).to_have_text(scan.attacker)
    expect(fact(page, "Model")).to_have_text("live")
    expect(page.get_by_role("img", name="RGB image")).to_have_count(8)
    expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)
    press(page, "Incidents", "link")
    expect(page.get_by_text("No incidents so far.")).to_be_visible()


def test_a_chosen_file_that_is_bad_is_explained(start_service, visit):
    page = visit(start_service(models=("live",), max_capture_mb=1), "analyze", refusals=True)
    choose(page, "large.pcap", bytes((1 << 20) + 1))
    expect(page.locator(".problem")).to_contain_text(
        "large.pcap was not analysed. The file is over the limit"
    )
    choose(page, "notes.txt", b"Buy milk")
    expect(page.locator(".problem")).to_contain_text("notes.txt was not analysed. The file is not a pcap")


def test_an_analysis_can_be_cancelled(service, visit):
    page = visit(service, "analyze")
    page.route("**/analyze", lambda route: route.request.method == "GET" and route.continue_())
    with page.expect_request(lambda request: request.method == "POST"):
        choose(page, "slow.pcap", b"x")
    with page.expect_event("requestfailed"):
        press(page, "Cancel")
    expect(page.get_by_text("slow.pcap")).to_have_count(0)
