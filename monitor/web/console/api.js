// Requests to the daemon. The token stays in this tab, and travels only in a header.

const PATIENCE = 6000;

/** The daemon answered, and said no. Any other error means that it did not answer. */
export class Refusal extends Error {
  constructor(status, { reason, code }) {
    super(reason);
    Object.assign(this, { status, code });
  }
}

export const hasToken = () => Boolean(sessionStorage.token);
export const setToken = (token) => sessionStorage.setItem("token", token);
export const operator = () => localStorage.operator ?? "";
export const setOperator = (name) => localStorage.setItem("operator", name);

async function request(path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const url = `api/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(given)}`;
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(PATIENCE), ...options });
  if (!response.ok) throw new Refusal(response.status, await response.json());
  return response;
}

export const get = async (path, query) => (await request(path, query)).json();

/** `kind` is "feedback" or "command". Resolves to the receipt. */
export async function send(machine, kind, fields) {
  const body = JSON.stringify({ by: operator() || "console", ...fields });
  return (await request(["machines", machine, kind], {}, { method: "POST", body })).json();
}

export async function download(name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request([name], {}, { signal: null })).blob());
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
