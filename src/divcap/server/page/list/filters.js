// Which clips are shown, and in what order. The settings outlive a reload.
import { $ } from "../dom.js";
import { isDoubtful, needsReview, review } from "../saving/clips.js";
import { REVIEW_ID } from "../saving/outbox.js";
import { matcher } from "../search.js";

const STORED_AS = `filters ${REVIEW_ID}`;
const TESTS = {
  unreviewed: needsReview,
  doubtful: isDoubtful,
  warned: (clip) => clip.warnings.length > 0 || clip.error !== null,
};
const fields = [...$("filters").querySelectorAll("input, select")];
const settingOf = (field) => (field.type === "checkbox" ? "checked" : "value");

export let shown = [];

// The list stays as it is while clips are corrected, so that none jumps away from under the keys.
// For the same reason the clips in `kept` stay, though they no longer pass.
export function applyFilters(kept = []) {
  const staying = new Set(kept);
  const tests = Object.keys(TESTS).filter((id) => $(id).checked).map((id) => TESTS[id]);
  if ($("search").value.trim()) {
    const matches = matcher($("search").value, review.lemmas);
    tests.push(({ name, captions, speech }) => matches(name, [speech, ...captions.map(({ text }) => text)]));
  }
  shown = review.clips.filter((clip) => staying.has(clip) || tests.every((test) => test(clip)));
  if ($("order").value) sortByLeastScore();
  $("matches").textContent = shown.length ? `${shown.length.toLocaleString("en")} shown` : "None shown";
  sessionStorage.setItem(STORED_AS, JSON.stringify(fields.map((field) => field[settingOf(field)])));
}

function sortByLeastScore() {
  const AFTER_ANY_SCORE = 2;
  const leastScore = (clip) => Math.min(AFTER_ANY_SCORE, ...clip.captions.map(({ score }) => score));
  const least = new Map(shown.map((clip) => [clip, leastScore(clip)]));
  shown.sort((a, b) => least.get(a) - least.get(b));
}

export function whyNoneIsShown() {
  if (!review.clips.length) return "There are no results yet. They appear here as the batch writes them.";
  if ($("doubtful").checked && !review.clips.some((clip) => clip.min_score !== null)) {
    return "No clip is marked doubtful, as these captions were not checked. “Lowest score first” may help.";
  }
  return "No clip matches the search and the filters.";
}

JSON.parse(sessionStorage.getItem(STORED_AS) ?? "[]").forEach((value, index) => {
  fields[index][settingOf(fields[index])] = value;
});
