// The captions of the clip on screen: drawing, choosing, moving and dropping them.
import { $, clamp, element, emit, isStale, percent, say } from "../dom.js";
import { change } from "../saving/history.js";
import { chooseCaption, chosenIndex, current, indexOfText } from "../selection.js";
import { editCaption, editor, editorPlace, finishEditing } from "./editor.js";

const WORD = /([\p{L}\p{N}]+(?:-[\p{L}\p{N}]+)*)/u;
const PARAGRAPH_LENGTH = 140;
const list = $("captions");

export function focusCaption(index) {
  chooseCaption(index);
  emit("changed");
  list.children[chosenIndex()]?.focus();
}

export function moveCaption(by) {
  const from = chosenIndex();
  const to = clamp(from + by, 0, current.captions.length - 1);
  if (to === from) return;
  const captions = current.captions.toSpliced(from, 1).toSpliced(to, 0, current.captions[from]);
  change("moving a caption", [[current, { captions }]], from);
}

export const dropCaption = () => drop(current.captions.slice(chosenIndex(), chosenIndex() + 1));

export function dropAll() {
  finishEditing();
  drop(current.captions);
}

function drop(unwanted) {
  if (!unwanted.length) return;
  const captions = current.captions.filter((caption) => !unwanted.includes(caption));
  const dropped = [...current.dropped, ...unwanted.map(({ text }) => text)];
  const [what, pronoun] = unwanted.length === 1 ? ["a caption", "it"] : [`${unwanted.length} captions`, "them"];
  change(`dropping ${what}`, [[current, { captions, dropped }]], chosenIndex());
  say(`Dropped ${what}. Undo brings ${pronoun} back.`);
}

function withConcepts(text, concepts) {
  return text.split(WORD).map((word) => {
    const concept = concepts.find(({ words }) => words.includes(word.toLowerCase()));
    return concept ? element("mark", { title: `${concept.name}: ${percent(concept.probability)}` }, word) : word;
  });
}

function withMarks(text, clause, concepts) {
  const start = clause ? text.toLowerCase().indexOf(clause.toLowerCase()) : -1;
  if (start < 0) return withConcepts(text, concepts);
  const end = start + clause.length;
  const underlined = element("u", { className: "doubtful" }, ...withConcepts(text.slice(start, end), concepts));
  return [...withConcepts(text.slice(0, start), concepts), underlined, ...withConcepts(text.slice(end), concepts)];
}

// The same elements as a report has. An accepted caption is no longer marked as doubtful.
export function captionParts({ text, score, doubtful, is_doubtful, mine }, isAccepted) {
  const details = current.details?.captions.find((known) => known.text === text);
  const slot = details?.slot_concepts.map(({ name }) => name).join(", ");
  const isTyped = mine && score === 1;
  const number = element("span", { className: "score" }, isTyped ? "mine" : score.toFixed(2));
  number.classList.toggle("low", Boolean(is_doubtful) && !isAccepted);
  number.classList.toggle("unchecked", current.min_score === null && !isTyped);
  return [
    number,
    element("span", { className: "text" }, ...withMarks(text, isAccepted ? null : doubtful, details?.concepts ?? [])),
    ...(slot ? [element("small", { className: "slot" }, `Slot: ${slot}`)] : []),
  ];
}

// Saving the editor may move or remove the caption that was clicked, so it is looked up afterwards.
function actOn({ text }, action) {
  finishEditing();
  if (indexOfText(text) < 0) return;
  focusCaption(indexOfText(text));
  action?.();
}

function row(caption, index) {
  const isChosen = index === chosenIndex() && !editor;
  const tabIndex = isChosen ? 0 : -1;
  const button = (face, title, action, disabled = false) => {
    const onclick = () => actOn(caption, action);
    return element("button", { ariaLabel: `${title}: ${caption.text}`, title, tabIndex, disabled, onclick }, face);
  };
  const buttons = element(
    "span",
    { className: "buttons" },
    button("Edit", "Edit", editCaption),
    button("↑", "Move up", () => moveCaption(-1), index === 0),
    button("↓", "Move down", () => moveCaption(1), index === current.captions.length - 1),
    button("✕", "Remove", dropCaption),
  );
  const [score, text, ...slot] = captionParts(caption, current.accepted);
  const item = element("li", { tabIndex }, score, text, buttons, ...slot);
  item.onclick = ({ target }) => {
    if (!target.closest("button") && getSelection().isCollapsed) actOn(caption);
  };
  text.ondblclick = () => actOn(caption, editCaption);
  item.classList.toggle("chosen", isChosen);
  item.classList.toggle("paragraph", caption.text.length > PARAGRAPH_LENGTH);
  return item;
}

// The editor's row is never taken out of the page, so whatever arrives leaves the typing alone.
export function drawCaptions() {
  const { key, captions, accepted, details } = current;
  if (!isStale(list, key, captions, accepted, chosenIndex(), editor && editorPlace(), details?.captions)) return;
  const rows = captions.map(row);
  if (editor) {
    const rest = rows.filter((_, index) => captions[index].text !== editor.oldText);
    for (const item of [...list.children]) {
      if (item !== editor.row) item.remove();
    }
    editor.row.before(...rest.slice(0, editorPlace()));
    editor.row.after(...rest.slice(editorPlace()));
  } else {
    const hadFocus = list.contains(document.activeElement);
    list.replaceChildren(...rows);
    if (hadFocus) rows[chosenIndex()]?.focus({ preventScroll: true });
  }
}
