"""The page at /docs. Its files are served from here and not from a CDN, so it works on a closed network."""

import base64
import hashlib

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

# The description has the models' fields and examples only for a reader, so it is fetched again on Authorize.
SCRIPT = """
const refetch = (action, system) => (payload) => {
  const result = action(payload);
  system.specActions.download("openapi.json");
  return result;
};
let ui;
ui = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#swagger-ui",
  validatorUrl: null,
  plugins: [() => ({statePlugins: {auth: {wrapActions: {authorize: refetch, logout: refetch}}}})],
  requestInterceptor(request) {
    const token = ui?.authSelectors.authorized().getIn(["token", "value"]);
    if (request.loadSpec && token) request.headers.Authorization = `Bearer ${token}`;
    return request;
  },
});
"""
PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Greywatch API</title>
<link rel="icon" href="docs/favicon.png">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="swagger-ui"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>{SCRIPT}</script>
</html>
"""
SCRIPT_HASH = base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
POLICY = (
    f"default-src 'self'; script-src 'self' 'sha256-{SCRIPT_HASH}'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
)


def serve(app: FastAPI) -> None:
    @app.get("/docs", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(PAGE, headers={"Content-Security-Policy": POLICY})

    app.mount("/docs", StaticFiles(packages=[("fastapi_offline", "static")]))
