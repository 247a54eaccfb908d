// Calls to the server, with the token that only this origin can read.
export const root = document.documentElement.dataset.root;
export const nonce = document.querySelector("script[nonce]").nonce;
const KEY = `corral.token${root}`;

const { session } = document.documentElement.dataset; // that of the cookie, for which the page was made
let leaving = false; // a second navigation would cancel the first

/** None if it is of another session: what is done on one user's page must never be done as another. */
export function token() {
  const kept = localStorage.getItem(KEY);
  return session === undefined || kept?.startsWith(`corral_${session}_`) ? kept : null;
}

/** The caller then goes to another page. */
export function keepToken(value) {
  leaving = true;
  if (value) localStorage.setItem(KEY, value);
  else localStorage.removeItem(KEY);
}

export function signInAgain() {
  if (leaving) return;
  leaving = true;
  const here = location.pathname.slice(root.length) + location.search;
  location.assign(`${root}/sign-in?next=${encodeURIComponent(here)}`);
}

export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status; // 0: there was no answer
  }
}

/** As when another tab has signed out or in. The page that the cookie now gives finds whether it has the token. */
export function reload() {
  if (!leaving) location.reload();
}

/** Like fetch, but it throws a Refused with the server's message. `json` is a body. */
export async function call(url, { json, headers, ...options } = {}) {
  if (session !== undefined && !token()) {
    reload();
    throw new Refused("The session of this page has ended.", 401);
  }
  headers = { ...(token() && { Authorization: `Bearer ${token()}` }), ...headers };
  if (json !== undefined) {
    options = { method: "POST", body: JSON.stringify(json), ...options };
    headers["Content-Type"] = "application/json";
  }
  let response;
  try {
    response = await fetch(url, { headers, ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Refused("The server does not answer. Check your connection, and try again.", 0);
  }
  if (response.ok) return response;
  if (response.status === 401 && document.documentElement.dataset.user) signInAgain();
  const said = await response.json().catch(() => ({}));
  throw new Refused(said.message ?? `The server answered with status ${response.status}.`, response.status);
}

export function openSocket(path, protocol) {
  const url = new URL(root + path, location.href.replace(/^http/, "ws"));
  return new WebSocket(url, [protocol, `bearer.${token()}`]);
}
