// The HTTP client.

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

/** Return the response's JSON. An error has the server's message and `status`, or `isOutage`, which is also an event. */
export async function callApi(method, path, body, headers = {}) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const request = {
    method,
    headers: isJson ? { "Content-Type": "application/json" } : headers,
    body: isJson ? JSON.stringify(body) : body,
  };
  const response = await fetch(`/api${path}`, request).catch(() => null);
  if (!response || [502, 503, 504].includes(response.status)) {
    dispatchEvent(new Event("outage"));
    throw Object.assign(new Error("The server does not respond. Check that it is running, then try again."), {
      isOutage: true,
    });
  }
  const content = await response.json().catch(() => null);
  if (!response.ok)
    throw Object.assign(new Error(content?.detail ?? `The server failed (${response.status}).`), {
      status: response.status,
    });
  return content;
}

/** Open a scenario and poll until it is ready. `onPoll` receives each status, and cancels the wait by returning false. */
export async function waitUntilReady(id, onPoll) {
  let scenario = await callApi("POST", `/scenarios/${id}/open`);
  while (scenario.state !== "ready") {
    if (scenario.state === "failed") throw Object.assign(new Error(scenario.error), { scenario });
    if (onPoll(scenario) === false) return null;
    await sleep(400);
    scenario = await (scenario.state === "closed"
      ? callApi("POST", `/scenarios/${id}/open`)
      : callApi("GET", `/scenarios/${id}`));
  }
  return scenario;
}
