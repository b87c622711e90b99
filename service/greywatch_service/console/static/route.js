// The page's place, which is kept after the # of its URL: #/incidents/ID?name=value.

export function currentRoute() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  const [page, id] = path.split("/");
  return { page, id, query: new URLSearchParams(query) };
}

export function href(path, query = {}) {
  const text = String(new URLSearchParams(query));
  return `#/${path}${text && `?${text}`}`;
}

/** Records a change that the page has made to itself, so the page is not built again. */
export function remember(path, query) {
  history.pushState(null, "", href(path, query));
}
