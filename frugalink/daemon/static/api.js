// The HTTP client. The token arrives in the URL fragment, which is never sent to a server or logged.

import { toPageWords } from "./wording.js";

const showConnectionLost = (isLost) => (document.getElementById("offline").hidden = !isLost);

export function storeToken(url) {
  const token = url.match(/token=([\w-]+)/)?.[1];
  if (token) localStorage.setItem("token", token);
  return Boolean(token);
}

async function sendRequest(method, path, body, signal) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { method, headers, body, signal }).catch((error) => {
    if (signal?.aborted) throw error;
    showConnectionLost(true);
    throw Object.assign(new Error("frugalink does not respond. Try again once it is running."), { status: 0 });
  });
  showConnectionLost(false);
  if (response.ok) return response;
  const errorBody = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(toPageWords(errorBody.error)), { status: response.status });
}

export const fetchJson = async (...request) => (await sendRequest(...request)).json();
export const fetchJobJson = (job, route, parameters, signal) =>
  fetchJson("GET", `jobs/${job.id}/${route}?${new URLSearchParams(parameters)}`, null, signal);
export const fetchFile = async (job, name) => (await sendRequest("GET", `jobs/${job.id}/files/${name}`)).blob();

export async function downloadFile(job, name) {
  const href = URL.createObjectURL(new Blob([await fetchFile(job, name)], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Read server-sent events with fetch, because EventSource cannot send an Authorization header. */
export async function watchJob(id, onJob, signal) {
  const response = await sendRequest("GET", `jobs/${id}/events`, null, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const events = (buffer + chunk.value).split("\n\n");
    buffer = events.pop();
    for (const event of events) if (event.startsWith("data:")) onJob(JSON.parse(event.slice(5)));
  }
}
