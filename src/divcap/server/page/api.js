// Calls to the server. Addresses are relative, so the page also works under a proxy's prefix.
const $ = (id) => document.getElementById(id);
const MOST_TRIES = 30;
let token = "";
let asking = null;

export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

function askForToken() {
  asking ??= new Promise((resolve) => {
    $("unlock").hidden = false;
    $("token").focus();
    $("unlock").onsubmit = (event) => {
      event.preventDefault();
      token = $("token").value.replace(/[^!-~]/g, "");
      $("unlock").reset();
      $("unlock").hidden = true;
      asking = null;
      resolve();
    };
  });
  return asking;
}

// Waits out a full queue, and asks for the token where one is needed.
async function post(route, body) {
  for (let tries = 1; ; tries++) {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    if (typeof body === "string") headers["Content-Type"] = "application/json";
    const response = await fetch(route, { method: "POST", headers, body }).catch(() => {
      throw new Refused("The server cannot be reached, or the file cannot be read.");
    });
    if (response.ok) return response;
    const cause = await response.json().then((answer) => answer.error, () => response.statusText);
    if (response.status === 401) {
      $("status").textContent = token ? "That token is wrong." : "Waiting for the token.";
      await askForToken();
    } else if (response.status === 503 && tries < MOST_TRIES) {
      $("status").textContent = "The server is busy; trying again…";
      await new Promise((resolve) => setTimeout(resolve, 1000 * (response.headers.get("Retry-After") ?? 2)));
    } else {
      throw new Refused(cause || `The server answered ${response.status}.`, response.status);
    }
  }
}

export async function caption(file, n, scenes) {
  const mostBytes = Number($("file").dataset.mostBytes);
  if (file.size > mostBytes) {
    throw new Refused(`${file.name}: is larger than this server's limit of ${mostBytes / 2 ** 20} MB`);
  }
  const form = new FormData();
  for (const [name, value] of Object.entries({ n, scenes, keep: true, file })) form.append(name, value);
  return (await (await post("caption", form)).json()).results;
}

export async function steer(handle, n, about) {
  return (await (await post("steer", JSON.stringify({ handle, n, about }))).json()).results[0];
}

export async function download(results, format) {
  const response = await post(`export/${format}`, JSON.stringify({ results }));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = decodeURIComponent(response.headers.get("Content-Disposition").split("UTF-8''")[1]);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  return link.download;
}
