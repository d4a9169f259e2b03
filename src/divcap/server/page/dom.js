// Small helpers for the page. Text only ever enters it as text nodes.
export const $ = (id) => document.getElementById(id);
export const percent = (probability) => `${Math.round(100 * probability)}%`;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const clamp = (number, least, most) => Math.max(Math.min(number, most), least);

// The page's parts tell each other what happened through these, at once and in order:
// "changed" (anything that is drawn), "listed" (which clips there are), "chosen" (the clip on screen),
// and "reconnected" (the server is back, so what failed to load is worth another try).
export const events = new EventTarget();
export const emit = (type) => events.dispatchEvent(new Event(type));

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function on(target, type, listener, options) {
  const handle = (event) => {
    if (type === "submit") event.preventDefault();
    listener(event);
  };
  (typeof target === "string" ? $(target) : target).addEventListener(type, handle, options);
}

// Whether `node` was last drawn from other values. Drawing it needlessly would swallow a click in progress.
export function isStale(node, ...values) {
  const look = JSON.stringify(values);
  const wasStale = node.drawnFrom !== look;
  node.drawnFrom = look;
  return wasStale;
}

export function say(text) {
  $("status").textContent = text;
}

// A message that stays until it is dismissed.
export function notify(text, className = "error") {
  for (const old of [...$("errors").children]) {
    if (old.firstChild.textContent === text) old.remove();
  }
  const dismiss = element("button", { onclick: () => notice.remove() }, "Dismiss");
  const notice = element("p", { className }, element("span", {}, text), dismiss);
  $("errors").append(notice);
  return notice;
}

export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

// The value of a number field, after it is brought within the field's limits.
export function wholeNumberIn(field) {
  field.value = clamp(Math.round(field.valueAsNumber) || field.defaultValue, field.min, field.max);
  return field.valueAsNumber;
}
