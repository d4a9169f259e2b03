// Calls to the server. Addresses are relative, so the page also works under a proxy's prefix.
import { $, say } from "./dom.js";

const MOST_TRIES = 150;
let asking = null;

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
export const addressOf = (clip, part = "") => `review/clips/${clip.key}${part && "/"}${part}`;

function askForToken() {
  say(sessionStorage.token ? "That token is wrong." : "Waiting for the token.");
  asking ??= new Promise((resolve) => {
    $("unlock").hidden = false;
    $("token").focus();
    $("unlock").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.token = $("token").value.replace(/[^!-~]/g, "");
      $("unlock").reset();
      $("unlock").hidden = true;
      asking = null;
      say("");
      resolve();
    };
  });
  return asking;
}

// A POST if there is a body. Waits out a full queue, and asks for the token where one is needed.
// The error of a refusal has its `status`; that of a server out of reach has none.
export async function request(route, body, signal) {
  const isJson = body && !(body instanceof FormData);
  for (let tries = 1; ; tries++) {
    const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
    if (isJson) headers["Content-Type"] = "application/json";
    const options = { method: body ? "POST" : "GET", headers, body: isJson ? JSON.stringify(body) : body, signal };
    const response = await fetch(route, options).catch(() => {
      throw new Error(`the server cannot be reached${body && !isJson ? ", or the file cannot be read" : ""}`);
    });
    if (response.ok) return response;
    const cause = await response.json().then((answer) => answer.error, () => response.statusText);
    if (response.status === 401) {
      await askForToken();
    } else if (response.status === 503 && tries < MOST_TRIES) {
      say("The server is busy; trying again…");
      await pause(response.headers.get("Retry-After") ?? 2);
    } else {
      throw Object.assign(new Error(cause || `the server answered ${response.status}`), { status: response.status });
    }
  }
}

export const json = async (...call) => (await request(...call)).json();
