// Going from clip to clip: by the keys, by Accept and Undo, and when the list changes.
import { finishEditing, isEditing, moveEditorTo } from "./clip/editor.js";
import { $, count, emit, events, on, say } from "./dom.js";
import { applyFilters, shown } from "./list/filters.js";
import { reveal } from "./list/grid.js";
import { clipOf, isListed, needsReview, review } from "./saving/clips.js";
import * as history from "./saving/history.js";
import { REVIEW_ID } from "./saving/outbox.js";
import { chooseCaption, chosenIndex, current, setCurrent } from "./selection.js";

// The last clip that the person went to. The view returns to it after a reload, or a search that hid it.
const STORED_AS = `clip ${REVIEW_ID}`;

function display(clip) {
  finishEditing();
  setCurrent(clip);
  emit("changed");
  reveal(clip);
}

export function goTo(clip) {
  if (clip && !shown.includes(clip)) applyFilters([...shown, clip]);
  sessionStorage.setItem(STORED_AS, clip?.key ?? "");
  display(clip);
}

// A narrow window has room for the list or for one clip, and a wide one always shows both.
export function showList(isShown) {
  if (document.body.classList.contains("listing") === isShown) return;
  document.body.classList.toggle("listing", isShown);
  $("toggle-list").ariaPressed = isShown;
  emit("changed");
  reveal(current);
}

// The clips after the one on screen, or before it, nearest first.
export function neighbours(direction) {
  const index = shown.indexOf(current);
  return direction > 0 ? shown.slice(index + 1) : shown.slice(0, Math.max(index, 0)).reverse();
}

export function step(direction) {
  const [clip] = neighbours(direction);
  say(clip ? "" : `This is the ${direction > 0 ? "last" : "first"} clip shown.`);
  if (clip) goTo(clip);
}

export function accept() {
  if (!current) return;
  finishEditing();
  if (needsReview(current)) history.change("accepting", [[current, { accepted: true }]], chosenIndex());
  const next = neighbours(1).find(needsReview) ?? shown.find(needsReview);
  say(next ? "" : "Every clip shown is reviewed.");
  if (next) goTo(next);
}

export const undo = () => retrace(history.undo, "Undid", "There is nothing of this tab's to undo.");
export const redo = () => retrace(history.redo, "Redid", "There is nothing to redo.");

function retrace(reverse, verb, whyNot) {
  finishEditing();
  const taken = reverse();
  if (!taken) return say(whyNot);
  const { label, operations, chosen } = taken;
  if (operations.length > 1) return say(`${verb} ${label} in ${count(operations.length, "clip")}.`);
  showList(false);
  goTo(clipOf(operations[0].key));
  chooseCaption(chosen);
  emit("changed");
  say(`${verb} ${label} in ${current.name}.`);
}

function firstToShow() {
  const last = clipOf(sessionStorage.getItem(STORED_AS));
  return shown.includes(last) ? last : (shown.find(needsReview) ?? shown[0] ?? null);
}

// The clip on screen changes only if an upload was captioned anew: split, joined, or uploaded again.
// A batch's clip that has left the list may only be waiting its turn.
function followList() {
  const mayBeReplaced = review.facts.takes_uploads && current && !isListed(current);
  const successors = mayBeReplaced ? review.clips.filter(({ name }) => name === current.name) : [];
  applyFilters([...shown, ...successors]);
  if (!current) return display(firstToShow());
  if (!successors.length) return;
  if (isEditing()) moveEditorTo(successors[0]);
  else goTo(successors[0]);
}

on(events, "listed", followList);
on("filters", "input", () => {
  finishEditing();
  $("grid").scrollTop = 0;
  applyFilters();
  display(firstToShow());
});
