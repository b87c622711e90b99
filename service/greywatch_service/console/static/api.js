// Requests to the service. Paths are relative, so the page works under a proxy's prefix.

import { sentence } from "./format.js";
import { token } from "./token.js";

const PATIENCE_MS = 20_000;
const EXPORT_PATIENCE_MS = 600_000;
const UNREACHABLE = "The service does not answer.";

/** Fires "denied" at each 401 or 403. */
export const access = new EventTarget();

/** `status` is 0 where the service gave no answer of its own. */
class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isDenial() {
    return this.status === 401 || this.status === 403;
  }
}

let clockOffset = 0;

/** Milliseconds since 1970 by the service's clock, which this computer's may not agree with. */
export const now = () => Date.now() + clockOffset;

export const get = (path, query) => send("GET", withQuery(path, query));
export const remove = (path, query) => send("DELETE", withQuery(path, query));

export async function send(method, path, body) {
  const headers = body && { "Content-Type": "application/json" };
  const content = await exchange(path, { method, headers, body: JSON.stringify(body) }, PATIENCE_MS);
  return parse(await content.text(), method === "GET");
}

/** Saves an answer as a file, unless it is empty. A plain link could not carry the token. */
export async function download(path, query, name) {
  const content = await exchange(withQuery(path, query), {}, EXPORT_PATIENCE_MS);
  if (!content.size) return false;
  const link = document.createElement("a");
  link.download = name;
  link.href = URL.createObjectURL(content);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), PATIENCE_MS);
  return true;
}

/** Posts a file. This uses XMLHttpRequest, because fetch tells nothing of an upload's progress. */
export async function upload(path, query, file, signal, onProgress) {
  signal.throwIfAborted();
  const request = new XMLHttpRequest();
  request.open("POST", withQuery(path, query));
  const headers = { "Content-Type": "application/octet-stream", ...credentials() };
  for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
  request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  signal.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(file);
  });
  if (request.status !== 200) throw refusal(request.status, request.responseText);
  return parse(request.responseText, true);
}

function withQuery(path, query) {
  const text = String(new URLSearchParams(query));
  return text ? `${path}?${text}` : path;
}

const credentials = () => (token() ? { Authorization: `Bearer ${token()}` } : {});

async function exchange(url, options, patience) {
  const headers = { ...options.headers, ...credentials() };
  let response, content;
  try {
    const signal = AbortSignal.timeout(patience);
    response = await fetch(url, { ...options, headers, signal, cache: "no-store" });
    setClock(response.headers.get("Date"));
    content = await response.blob();
  } catch {
    throw new ApiError(0, UNREACHABLE);
  }
  if (!response.ok) throw refusal(response.status, await content.text());
  return content;
}

function setClock(date) {
  const offset = Date.parse(date) - Date.now();
  clockOffset = Math.abs(offset) > 3000 ? offset : 0; // the header has whole seconds, and may be a second old
}

function parse(text, needed) {
  try {
    return JSON.parse(text);
  } catch {
    if (needed)
      throw new ApiError(0, "The answer is not the service's. A proxy may want you to sign in again.");
    return null;
  }
}

function refusal(status, text) {
  const detail = parse(text, false)?.detail;
  const isOwn = typeof detail === "string";
  if (!isOwn && (status === 0 || status >= 502)) return new ApiError(0, UNREACHABLE); // 502 is a proxy's word
  const error = new ApiError(status, sentence(isOwn ? detail : `the request failed with status ${status}`));
  if (error.isDenial) access.dispatchEvent(new Event("denied"));
  return error;
}
