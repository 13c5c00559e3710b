// The token lives in this tab alone, and goes only into the Authorization header.

const TIMEOUT_MS = 4000;

export const session = {
  me: null,
  get token() { return sessionStorage.getItem("token"); },
  set token(value) { value ? sessionStorage.setItem("token", value) : sessionStorage.removeItem("token"); },
  get canAct() { return ["reader", "admin"].includes(this.me.role); },
};

export async function request(path, { method = "GET", body, headers = {}, timeoutMs = TIMEOUT_MS } = {}) {
  let response;
  try {
    response = await fetch(`api/v1/${path}`, {
      method,
      body: body && JSON.stringify(body),
      headers: { Authorization: `Bearer ${session.token}`, "Content-Type": "application/json", ...headers },
      signal: AbortSignal.timeout(timeoutMs),
    });
  } catch {
    throw new Error("The service does not answer.");
  }
  if (response.ok || response.status === 304) return response;
  const { detail = `status ${response.status}` } = await response.json().catch(() => ({}));
  const message = `${detail[0].toUpperCase()}${detail.slice(1)}.`;
  if (response.status === 401) window.dispatchEvent(new CustomEvent("signedout", { detail: message }));
  throw new Error(message);
}

export const get = async (path) => (await request(path, { timeoutMs: 60000 })).json();

export const studyPath = (study) => `studies/${encodeURIComponent(study.study_instance_uid)}`;

// Calls `step` now, and again `everyMs` after each call ends. Gives a function that calls it at once.
export function repeat(step, everyMs, signal) {
  let wake = () => {};
  let wanted = false;
  (async () => {
    while (!signal.aborted) {
      wanted = false;
      await step();
      if (!wanted) await new Promise((resolve) => { wake = resolve; setTimeout(resolve, everyMs); });
    }
  })();
  return () => { wanted = true; wake(); };
}
