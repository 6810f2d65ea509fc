// Talking to the server, and keeping the token.

import { toast } from "./dom.js";

const PATIENCE = 15000;

let token = null;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// Takes a token, or a link that holds one. Session storage outlasts a reload, and is this port's alone.
export function setToken(text) {
  const inLink = /#token=(\S+)/.exec(text);
  try {
    token = inLink ? decodeURIComponent(inLink[1]) : text.trim();
    sessionStorage.setItem("token", token);
  } catch {
    // A link that was cut short is refused like any wrong token, and with storage off the token lasts until a reload.
  }
}

// Takes the token out of the address, where it would be shared along with the screen.
export function findToken() {
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash);
    history.replaceState(null, "", location.pathname);
  }
  try {
    token ??= sessionStorage.getItem("token");
  } catch {
    // Storage is off.
  }
}

export async function ask(method, path, { query = {}, body } = {}) {
  if (!/^[!-~]+$/.test(token ?? "")) throw new Refusal(401, "There is no token");
  let response, answer;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
      method,
      body,
      headers: { Authorization: `Bearer ${token}` },
      signal: method === "GET" ? AbortSignal.timeout(PATIENCE) : null,
    });
    answer = await response.json();
  } catch {
    throw new Refusal(0, "The dashboard does not answer");
  }
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

export const announceChange = () => dispatchEvent(new Event("steered"));

// Runs `work` for one press at a time, and shows what it returns or why it failed.
export function onPress(button, work) {
  button.addEventListener("click", async () => {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    try {
      const message = await work();
      if (message) toast(message);
    } catch (error) {
      toast(error.message, true);
    } finally {
      button.ariaBusy = null;
      announceChange();
    }
  });
}
