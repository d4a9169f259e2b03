// What each key does. Every action takes effect before the next key is read, whatever the server is doing.
import { dropAll, dropCaption, focusCaption, moveCaption } from "./clip/captions.js";
import { addCaption, editCaption, finishEditing, isEditing } from "./clip/editor.js";
import { togglePlaying } from "./clip/viewer.js";
import { $, on } from "./dom.js";
import { accept, redo, showList, step, undo } from "./navigation.js";
import { isEditable, review } from "./saving/clips.js";
import { chosenIndex, current } from "./selection.js";
import { openDownloading } from "./tools/download.js";
import { openReplacing } from "./tools/replace.js";

const TEXT_FIELDS = "textarea, input:not([type=checkbox], [type=file], [type=range])";
const REPEATABLE = /^(Arrow\w+|j|k)$/;

function enter(field) {
  showList(field === $("search"));
  field.focus();
  field.select();
}

const PAGE_KEYS = {
  j: () => step(1),
  ArrowRight: () => step(1),
  k: () => step(-1),
  ArrowLeft: () => step(-1),
  a: accept,
  u: undo,
  "Control+z": undo,
  "Shift+u": redo,
  "Control+Shift+z": redo,
  " ": togglePlaying,
  "/": () => enter($("search")),
  r: openReplacing,
  d: openDownloading,
  "?": () => $("keys").showModal(),
};
const CAPTION_KEYS = {
  ArrowDown: () => focusCaption(chosenIndex() + 1),
  ArrowUp: () => focusCaption(chosenIndex() - 1),
  "Shift+ArrowDown": () => moveCaption(1),
  "Shift+ArrowUp": () => moveCaption(-1),
  t: () => moveCaption(-Infinity),
  e: editCaption,
  Enter: editCaption,
  n: addCaption,
  x: dropCaption,
  Delete: dropCaption,
  "Shift+x": dropAll,
  s: () => enter($("about")),
  ...Object.fromEntries([..."123456789"].map((digit, index) => [digit, () => focusCaption(index)])),
};

function nameOf({ key, shiftKey, ctrlKey, metaKey }) {
  const plain = key.length === 1 ? key.toLowerCase() : key;
  // "?" and, on some keyboards, the digits need Shift anyway.
  const isShifted = shiftKey && /^(Arrow\w+|[a-z])$/.test(plain);
  return `${ctrlKey || metaKey ? "Control+" : ""}${isShifted ? "Shift+" : ""}${plain}`;
}

// Whether the control that has the focus needs this key for itself.
function isControlsOwn(control, name) {
  if (name.includes("Arrow")) return control.matches("video, select, [type=range]");
  return [" ", "Enter"].includes(name) && control.matches("button:not(.cell), input, select, summary, video");
}

function returnToCaptions() {
  if (current) showList(false);
  if (isEditable(current) && current.captions.length) focusCaption(chosenIndex());
  else document.activeElement.blur();
}

function onKey(event) {
  if (event.defaultPrevented || event.isComposing || event.altKey || !event.key) return;
  if (!review.facts || document.querySelector("dialog[open]")) return;
  // The focus may linger in a dialog that has just closed.
  const control = event.target.checkVisibility() ? event.target : document.body;
  if (control.matches(TEXT_FIELDS)) {
    if (event.key === "Escape" || (event.key === "Enter" && control === $("search"))) {
      event.preventDefault();
      returnToCaptions();
    }
    return;
  }
  const name = nameOf(event);
  const action = PAGE_KEYS[name] ?? (isEditable(current) ? CAPTION_KEYS[name] : null);
  if (!action || isControlsOwn(control, name)) return;
  event.preventDefault();
  if (event.repeat && !REPEATABLE.test(name)) return;
  finishEditing();
  showList(false);
  action();
  // Otherwise Space and Enter would press the last button that was clicked.
  if (document.activeElement === control && control.matches("button, select, [type=checkbox]")) returnToCaptions();
}

on(document, "keydown", onKey);
on("steer", "submit", () => {
  if (!isEditing()) returnToCaptions();
});
