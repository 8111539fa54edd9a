// Requests to the service. The key lives as long as the tab, and travels only in a header.

const KEY = "ugprompt-key";

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

/** A refusal of the service, with its problem document. Status 0: no answer came. */
export class Problem extends Error {
  constructor(status, body) {
    super(body.detail ?? `The service answered with status ${status}.`);
    Object.assign(this, { status, body });
  }
}

/** path`/jobs/${id}` escapes what is put into it. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export async function send(method, url, body) {
  const headers = key.get() ? { Authorization: `Bearer ${key.get()}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Problem(0, { detail: "The service does not answer." });
  });
  if (response.ok) return response;
  throw new Problem(response.status, await response.json().catch(() => ({})));
}

export const call = async (method, url, body) => (await send(method, url, body)).json();
export const get = (url) => call("GET", url);

/** A plain link could not carry the key. */
export async function download(url, name) {
  const href = URL.createObjectURL(await (await send("GET", url)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** Calls `step` after each pause until it returns true, or the page is left. */
export async function poll(signal, milliseconds, step) {
  do await new Promise((resolve) => setTimeout(resolve, milliseconds));
  while (!signal.aborted && !(await step()));
}
