import pytest


def test_the_page_may_load_and_call_nothing_foreign_or_inline(client):
    policy = client.get("/").headers["content-security-policy"]
    sources = {source for directive in policy.split("; ") for source in directive.split()[1:]}
    assert policy.startswith("default-src 'none'") and sources == {"'none'", "'self'", "'script'"}


@pytest.mark.parametrize("name", ["%2e%2e/routes.py", "pages", "absent.js", "%00"])
def test_only_the_consoles_own_files_are_served(client, name):
    assert client.get(f"/console/{name}").status_code == 404
