// Draws the page from the clips, connects its buttons, and opens the results.
import { drawCaptions, dropAll } from "./clip/captions.js";
import { drawDetails } from "./clip/details.js";
import { addCaption, finishEditing } from "./clip/editor.js";
import { drawSteering } from "./clip/steering.js";
import { $, clock, element, events, isStale, notify, on } from "./dom.js";
import "./keys.js";
import { whyNoneIsShown } from "./list/filters.js";
import { drawGrid } from "./list/grid.js";
import { accept, goTo, redo, showList, step, undo } from "./navigation.js";
import { clipOf, isEditable, isListed, review } from "./saving/clips.js";
import { canRedo, canUndo, change, storeHistory } from "./saving/history.js";
import { outbox } from "./saving/outbox.js";
import { open } from "./saving/sync.js";
import { chosenIndex, current } from "./selection.js";
import { openDownloading } from "./tools/download.js";
import { openReplacing } from "./tools/replace.js";
import { drawVideoActions, uploadsLeft } from "./tools/videos.js";

let hasToldOfOrphans = false;

function drawFacts() {
  const { results, kept, takes_uploads, is_training_set, orphans } = review.facts;
  $("source").textContent = takes_uploads ? "" : results;
  $("kept").textContent = kept;
  $("adding").hidden = !takes_uploads;
  $("write-set").hidden = !is_training_set;
  $("main").hidden = false;
  $("tools").hidden = false;
  document.body.classList.toggle("empty", takes_uploads && !review.clips.length && !current);
  if (orphans && !hasToldOfOrphans) {
    hasToldOfOrphans = true;
    const cause = "these results lack the video or scene, or it has changed";
    notify(`Corrections are kept but not in use for ${orphans}: ${cause}.`, "warning");
  }
}

function drawTally() {
  const editable = review.clips.filter(isEditable);
  const accepted = editable.filter((clip) => clip.accepted);
  const [done, all] = [accepted, editable].map(({ length }) => length.toLocaleString("en"));
  $("tally").textContent = editable.length ? `${done} of ${all} reviewed` : "";
}

function drawHeading({ name, scene, start, end, accepted }) {
  const cut = name.lastIndexOf("/") + 1;
  const facts = [name.slice(0, cut)];
  if (end !== null) facts.push(scene === null ? clock(end) : `scene ${scene}, ${clock(start ?? 0)} to ${clock(end)}`);
  if (accepted) facts.push("✓ accepted");
  $("name").textContent = name.slice(cut);
  $("facts").textContent = facts.filter(Boolean).join(" · ");
}

function drawWarnings(clip) {
  const warnings = clip.dropped_shot === null ? [...clip.warnings] : [`Dropped from the set: ${clip.dropped_shot}`];
  if (clip.left_out) warnings.push(`Left out when the training set was last written: ${clip.left_out}.`);
  if (clip.is_uncalibrated) warnings.push("These scores are uncalibrated: they are not probabilities.");
  if (!isListed(clip)) warnings.push("This clip has left the list. Its corrections are kept for when it returns.");
  if (!isStale($("warnings"), warnings, clip.error)) return;
  $("warnings").replaceChildren(...warnings.map((text) => element("p", { className: "warning" }, text)));
  if (clip.error !== null) $("warnings").append(element("p", { className: "error" }, `Failed: ${clip.error}`));
}

function drawClip(clip) {
  drawHeading(clip);
  drawWarnings(clip);
  $("speech").hidden = !clip.speech;
  $("said").textContent = clip.speech;
  for (const id of ["actions", "editable", "steering"]) $(id).hidden = !isEditable(clip);
  $("accept").firstChild.textContent = clip.accepted ? "Next to review" : "Accept";
  $("reopen").hidden = !clip.accepted;
  $("drop-all").hidden = clip.accepted;
  $("drop-all").disabled = !clip.captions.length;
  drawVideoActions();
  drawCaptions();
  drawDetails();
  drawSteering();
}

function draw() {
  drawFacts();
  drawTally();
  $("undo").disabled = !canUndo();
  $("redo").disabled = !canRedo();
  $("clip").hidden = !current;
  $("nothing").hidden = Boolean(current);
  if (current) drawClip(current);
  else $("nothing").textContent = whyNoneIsShown();
  drawGrid();
}

const BUTTONS = {
  previous: () => step(-1),
  next: () => step(1),
  accept,
  reopen: () => change("reopening", [[current, { accepted: false }]], chosenIndex()),
  add: addCaption,
  "drop-all": dropAll,
  undo,
  redo,
  "toggle-list": () => showList(!document.body.classList.contains("listing")),
  "open-replace": openReplacing,
  "open-download": openDownloading,
  "open-keys": () => $("keys").showModal(),
};
for (const [id, action] of Object.entries(BUTTONS)) {
  on(id, "click", () => {
    finishEditing();
    action();
  });
}
for (const dialog of document.querySelectorAll("dialog")) {
  on(dialog.querySelector(".cancel"), "click", () => dialog.close());
  // Focus must not stay in a closed dialog's field, where it would swallow the keys.
  on(dialog, "close", () => {
    if (dialog.contains(document.activeElement)) document.activeElement.blur();
  });
}
on("cells", "click", ({ target }) => {
  const cell = target.closest(".cell");
  if (!cell) return;
  showList(false);
  goTo(clipOf(cell.value));
});
// After a first click another caption or clip is under the pointer, which the second was not meant for.
function ignoreSecondClick(event) {
  if (event.detail > 1 && event.target.closest("button")) event.stopPropagation();
}
on("panes", "click", ignoreSecondClick, { capture: true });

on(events, "changed", draw);
on(events, "chosen", () => {
  $("clip").scrollTop = 0;
  $("panes").scrollTop = 0;
});
on(window, "beforeunload", (event) => {
  finishEditing();
  if (outbox.length || uploadsLeft) event.preventDefault();
});
// A phone may end a page without asking.
on(window, "pagehide", () => {
  finishEditing();
  storeHistory();
});

open().catch((error) => notify(`Cannot open the results: ${error.message}.`));
