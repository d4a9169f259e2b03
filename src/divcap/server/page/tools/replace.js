// Find and replace, in many clips at once.
import { tidied } from "../clip/editor.js";
import { $, count, element, on, say } from "../dom.js";
import { shown } from "../list/filters.js";
import { review } from "../saving/clips.js";
import { change } from "../saving/history.js";

const PREVIEWED = 5;

function pattern() {
  const literal = $("find").value.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const source = $("whole").checked ? `(?<![\\p{L}\\p{N}])(${literal})(?![\\p{L}\\p{N}])` : `(${literal})`;
  return new RegExp(source, $("case").checked ? "gu" : "giu");
}

// "A man" at the head of a sentence becomes "A person", though "a person" was typed.
function replacementOf(found) {
  const text = $("replacement").value;
  const isCapitalised = /^\p{Lu}/u.test(found) && !/^\p{Lu}/u.test($("find").value);
  return isCapitalised ? text.replace(/^./u, (first) => first.toUpperCase()) : text;
}

// Each clip with a match, and its captions that have one.
function matches() {
  if (!$("find").value.trim()) return [];
  const wanted = pattern();
  return ($("only-shown").checked ? shown : review.clips)
    .map((clip) => ({ clip, captions: clip.captions.filter(({ text }) => text.search(wanted) >= 0) }))
    .filter(({ captions }) => captions.length);
}

function extent(found) {
  const captionCount = found.reduce((sum, { captions }) => sum + captions.length, 0);
  return `${count(captionCount, "caption")} in ${count(found.length, "clip")}`;
}

function example({ captions: [{ text }] }) {
  // Splitting at a pattern with one group puts the matches at the odd places.
  const pieces = text.split(pattern()).flatMap((piece, index) => {
    return index % 2 ? [element("del", {}, piece), element("ins", {}, replacementOf(piece))] : piece;
  });
  return element("li", {}, ...pieces);
}

function preview() {
  const found = matches();
  $("found").textContent = $("find").value ? `Found in ${extent(found)}.` : "";
  $("preview").replaceChildren(...found.slice(0, PREVIEWED).map(example));
  $("replace-all").disabled = !found.length;
}

// A caption keeps its score and any doubt, since nobody has looked at the video.
function replaceAll() {
  const found = matches();
  const wanted = pattern();
  const replaced = (text) => tidied(text.replace(wanted, replacementOf)).replace(/ (?=[.,](?: |$))/g, "");
  const rewritten = (caption) => {
    const doubtful = caption.doubtful && replaced(caption.doubtful);
    return { ...caption, text: replaced(caption.text), doubtful, mine: true };
  };
  const edits = found.map(({ clip, captions: matching }) => {
    const captions = clip.captions.map((caption) => (matching.includes(caption) ? rewritten(caption) : caption));
    const dropped = [...clip.dropped, ...matching.map(({ text }) => text)];
    return [clip, { captions: captions.filter(({ text }) => text), dropped }];
  });
  $("replacing").close();
  change(`replacing “${$("find").value.toWellFormed()}”`, edits);
  say(`Replaced in ${extent(found)}. Undo takes it all back.`);
}

export function openReplacing() {
  $("replacing").showModal();
  $("find").select();
  preview();
}

on("replace", "input", preview);
on("replace", "submit", replaceAll);
