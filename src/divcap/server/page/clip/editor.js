// The field in which a caption is typed. Whatever takes it away saves what was typed, except Cancel.
import { $, element, emit, notify, say } from "../dom.js";
import { change } from "../saving/history.js";
import { chooseCaption, chosenIndex, current, indexOfText, setCurrent } from "../selection.js";

// `oldText` is that of the caption being rewritten, or null for a new one. `row` is the list item.
export let editor = null;

export const isEditing = () => editor !== null;
export const typedCaption = (text) => ({ text, score: 1, mine: true });
export const tidied = (text) => text.replace(/\s+/g, " ").trim().toWellFormed();

export const editCaption = () => openEditor(current.captions[chosenIndex()]?.text ?? null);
export const addCaption = () => openEditor(null);

// Where the editor stands among the captions.
export function editorPlace() {
  const index = indexOfText(editor.oldText);
  return index < 0 ? Math.min(editor.place, current.captions.length) : index;
}

function openEditor(oldText) {
  finishEditing();
  const given = oldText ?? (current.trigger_words && `${current.trigger_words} `);
  const field = element("textarea", { value: given, ariaLabel: "Caption", rows: 1 });
  const fitToText = () => {
    field.style.height = 0;
    field.style.height = `${field.scrollHeight + 2}px`;
  };
  const form = element(
    "form",
    { oninput: fitToText, onkeydown: onKey },
    field,
    element("button", { type: "button", onclick: () => leave(true) }, "Save"),
    element("button", { type: "button", onclick: () => leave(false) }, "Cancel"),
  );
  const place = oldText === null ? Infinity : indexOfText(oldText);
  editor = { oldText, given, place, field, row: element("li", {}, form) };
  $("captions").append(editor.row);
  emit("changed");
  fitToText();
  field.focus();
  field.setSelectionRange(field.value.length, field.value.length);
  editor.row.scrollIntoView({ block: "nearest" });
}

function onKey(event) {
  const saves = event.key === "Enter" && event.target === editor?.field;
  if (event.isComposing || !(saves || event.key === "Escape")) return;
  event.preventDefault();
  leave(saves);
}

function leave(saves) {
  closeEditor(saves);
  $("captions").children[chosenIndex()]?.focus();
}

// An unchanged caption becomes one's own only if it is saved on purpose.
export function finishEditing() {
  if (editor) closeEditor(editor.field.value !== editor.given);
}

// For when the clip on screen is replaced under the typing, which goes on as a new caption of `clip`.
export function moveEditorTo(clip) {
  Object.assign(editor, { oldText: null, place: Infinity });
  setCurrent(clip);
  editor.row.scrollIntoView({ block: "nearest" });
  notify(`${clip.name} was captioned anew while you typed. Your caption goes to the part now on screen.`, "warning");
}

function closeEditor(saves) {
  const { oldText, field } = editor;
  const place = editorPlace();
  editor = null;
  if (saves) save(tidied(field.value), oldText, place);
  emit("changed");
}

function save(text, oldText, place) {
  const isRewrite = indexOfText(oldText) >= 0;
  const isEmpty = !text || text === current.trigger_words;
  const dropped = isRewrite && text !== oldText ? [...current.dropped, oldText] : current.dropped;
  if (isEmpty && !isRewrite) return say("Nothing was typed, so no caption was added.");
  if (isEmpty) {
    change("dropping a caption", [[current, { captions: current.captions.toSpliced(place, 1), dropped }]], place);
    return say("The caption was empty, so it is dropped. Undo brings it back.");
  }
  say(text !== oldText && indexOfText(text) >= 0 ? "The clip has that caption already, so it is kept once." : "");
  if (oldText !== null && !isRewrite) {
    notify(`A caption of ${current.name} was changed elsewhere while you edited it. Both changes are kept.`, "warning");
  }
  const captions = current.captions
    .toSpliced(place, isRewrite ? 1 : 0, typedCaption(text))
    .map((caption) => (caption.text === text ? typedCaption(text) : caption));
  change(isRewrite ? "editing a caption" : "adding a caption", [[current, { captions, dropped }]], chosenIndex());
  chooseCaption(indexOfText(text));
}
