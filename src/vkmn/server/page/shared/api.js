// HTTP client: bearer authentication, user-facing errors and retries on 503.

const MAX_RETRIES = 5;

/**
 * Dispatches `info-loaded`, `unauthorized`, `edited`, `retrying` (detail: the number of requests
 * being retried) and `ask-about` (detail: a thing).
 */
export const eventBus = new EventTarget();
export const emitEvent = (type, detail) =>
  eventBus.dispatchEvent(new CustomEvent(type, { detail }));

/** The most recent response of `GET /info`. */
export const serverInfo = {};
let retryingRequestCount = 0;

const getToken = () => sessionStorage.getItem("token") ?? localStorage.getItem("ask-token");
export const setToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => Boolean(getToken());

export async function loadServerInfo() {
  Object.assign(serverInfo, await sendRequest("GET", "/info"));
  // The ask token outlives the tab, for the home screen icon. The owner's token does not.
  if (!serverInfo.is_owner) localStorage.setItem("ask-token", getToken());
  emitEvent("info-loaded");
}

/** Returns parsed JSON, or a Blob for other content types. Error messages are user-facing. */
export async function sendRequest(method, path, { query, json, form, ...options } = {}) {
  const headers = {};
  if (hasToken()) headers.Authorization = `Bearer ${getToken()}`;
  if (json) headers["Content-Type"] = "application/json";
  const body = json ? JSON.stringify(json) : form && buildFormData(form);
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const response = await fetchWithRetry(url, { method, headers, body, ...options });
  const isJson = response.headers.get("Content-Type") === "application/json";
  const content = await (isJson && response.status !== 204 ? response.json() : response.blob());
  if (response.ok) return content;
  if (response.status === 401) emitEvent("unauthorized");
  const message = content.error?.message ?? `The server failed (${response.status}). Try again.`;
  throw Object.assign(new Error(message), { status: response.status, code: content.error?.code });
}

/** A request rejected with 503 has no side effects, so writes are also safe to retry. */
async function fetchWithRetry(url, options) {
  let response = await fetchOrThrow(url, options);
  if (response.status !== 503) return response;
  emitEvent("retrying", ++retryingRequestCount);
  try {
    for (let retryCount = 0; retryCount < MAX_RETRIES && response.status === 503; retryCount++) {
      const delaySeconds = Number(response.headers.get("Retry-After") ?? 1) || 0;
      await new Promise((resolve) => setTimeout(resolve, delaySeconds * 1000));
      response = await fetchOrThrow(url, options);
    }
    return response;
  } finally {
    emitEvent("retrying", --retryingRequestCount);
  }
}

async function fetchOrThrow(url, options) {
  try {
    return await fetch(url, options);
  } catch (error) {
    if (options.signal?.aborted) throw error;
    throw new Error("The server cannot be reached. Check that it is running, and try again.");
  }
}

/** The server closes the connection on an oversized body, which looks like a network error. */
export function validateUploadSize(files) {
  const maxBytes = serverInfo.limits.upload_bytes;
  if (files.reduce((totalBytes, file) => totalBytes + file.size, 0) > maxBytes) {
    throw new Error(
      `That is over the server's limit of ${maxBytes / 1e6} MB. Send less at a time.`,
    );
  }
}

function buildFormData(fields) {
  const formData = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) formData.append(name, value);
  }
  validateUploadSize([...formData.values()].filter((value) => value instanceof Blob));
  return formData;
}
