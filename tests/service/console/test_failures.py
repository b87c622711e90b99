from tests.service.console.operating import expect, poll_now, press, rows, type_into
from tests.service.store import postgres

SEND, READ, ADMIN = (f"{role}-0123456789abcdefghij" for role in ("send", "read", "admin"))
TOKENS = {"send_token": SEND, "read_token": READ, "admin_token": ADMIN}


def sign_in(page, token):
    page.get_by_label("Token").clear()
    type_into(page, "Token", f"{token}\n")


def test_a_notices_link_asks_for_a_token_and_the_controls_suit_its_role(start_service, visit):
    service = start_service(**TOKENS)
    service.attack("Probe", "203.0.113.5")
    (incident,) = service.incidents()
    page = visit(service, f"incidents/{incident['id']}", refusals=True)
    expect(page.get_by_label("Token")).to_be_focused()
    for wrong, cause in [("guess", "does not accept"), ("žeton", "only ASCII"), (SEND, "does not accept")]:
        sign_in(page, wrong)
        expect(page.locator(".problem")).to_contain_text(cause)

    sign_in(page, READ)
    expect(page.get_by_role("heading", level=1)).to_have_text(incident["summary"])
    expect(page.get_by_text("Read only")).to_be_visible()
    expect(page.locator("main button")).to_have_count(0)
    for name, loaded in [("Allow-list", "No rules."), ("Models", "Harmless class")]:
        press(page, name, "link")
        expect(page.get_by_text(loaded)).to_be_visible()
        expect(page.locator("main button")).to_have_count(0)
    assert page.evaluate("localStorage.length") == 0

    with page.expect_event("load"):
        press(page, "Sign out")
    page.get_by_label("Stay signed in").check()
    sign_in(page, ADMIN)
    expect(page.get_by_role("button", name="Reload models")).to_be_visible()
    other_tab = page.context.new_page()
    other_tab.goto(f"{service.url}#/incidents/{incident['id']}")
    press(other_tab, "Acknowledge")
    expect(other_tab.locator(".status")).to_have_text("Acknowledged")


def test_a_token_that_loses_its_role_or_is_withdrawn_is_noticed(start_service, visit):
    service = start_service(**TOKENS)
    page = visit(service, "models", refusals=True)
    sign_in(page, ADMIN)
    expect(page.get_by_role("button", name="Reload models")).to_be_visible()

    service.stop()
    service.start(read_token=ADMIN, admin_token=READ)
    press(page, "Reload models")
    expect(page.locator("#toast")).to_contain_text("needs the admin token")
    expect(page.get_by_text("Read only")).to_be_visible()

    service.stop()
    service.start(read_token=None)
    poll_now(page)
    expect(page.get_by_text("Your token is no longer accepted.")).to_be_visible()


def test_a_service_that_is_down_leaves_the_old_data_marked_until_it_is_back(service, visit):
    service.attack("Probe", "203.0.113.5")
    page = visit(service, "incidents", refusals=True)
    press(page, "Select all", "checkbox", "Space")

    service.stop()
    poll_now(page)
    expect(page.locator(".problem")).to_contain_text("The service does not answer. What is shown is from")
    expect(page.locator("#health")).to_contain_text("No answer")
    expect(page.get_by_role("checkbox", name="Select all")).to_be_focused()
    press(page, "Close")
    expect(page.locator("#toast")).to_contain_text("The service does not answer.")
    expect(page.get_by_role("checkbox", name="Select all")).to_be_checked()

    service.start()
    poll_now(page)
    expect(page.locator(".problem")).to_have_count(0)
    expect(page.locator("#health")).to_contain_text("Ready")
    expect(rows(page)).to_contain_text("Open")


def test_a_database_that_is_down_is_named(start_service, visit):
    with postgres.running() as server:
        service = start_service(database=server.new_database())
        server.stop()
        postgres.until(lambda: service.http.get("readyz").status_code == 503)
        page = visit(service, refusals=True)
        expect(page.locator("#trouble")).to_contain_text("The service is not ready. The database")
        expect(page.locator(".problem")).to_contain_text("The database cannot be used")

        server.start()
        postgres.until(lambda: service.http.get("readyz").is_success)
        poll_now(page)
        expect(page.get_by_text("No traffic in this period")).to_be_visible()
        expect(page.locator("#trouble")).to_be_empty()
        service.stop()


def test_a_link_to_nothing_says_so(service, visit):
    page = visit(service, "incidents/0123456789abcdef", refusals=True)
    expect(page.get_by_role("heading", level=1)).to_have_text("No such incident")
    for route, title in [("constructor", "No such page"), ("incidents/..", "No such incident")]:
        page.goto(f"{service.url}#/{route}")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
