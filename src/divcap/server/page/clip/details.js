// What is fetched only for the clip on screen, as no key needs to wait for it: its concepts, the legend,
// the model's own captions, and captions that were typed when the video was divided in another way.
import * as api from "../api.js";
import { $, element, emit, events, isStale, on } from "../dom.js";
import { isEditable } from "../saving/clips.js";
import { change } from "../saving/history.js";
import { saveCount } from "../saving/sync.js";
import { chosenIndex, current, indexOfText } from "../selection.js";
import { captionParts } from "./captions.js";
import { finishEditing, typedCaption } from "./editor.js";

let isFetching = false;
let connections = 0;

// One request at a time, so that quick keys leave the browser's connections free for saving.
async function fetchDetails() {
  const clip = current;
  if (isFetching || !isEditable(clip) || !isStale(clip, saveCount, connections, clip.captions)) return;
  isFetching = true;
  clip.details = await api.json(api.addressOf(clip)).catch(() => clip.details);
  isFetching = false;
  emit("changed");
}

export function drawDetails() {
  fetchDetails();
  const { original = [], set_aside = [], legend = [] } = current.details ?? {};
  const unused = set_aside.filter(({ text }) => indexOfText(text) < 0);
  $("set-aside").hidden = !unused.length;
  $("original").hidden = !current.edited;
  if (isStale($("original"), current.key, current.captions.length > 0)) $("original").open = !current.captions.length;
  $("legend").hidden = !legend.length;
  if (!isStale($("writing"), original, unused, legend)) return;
  $("set-aside-captions").replaceChildren(...unused.map(setAsideRow));
  $("model-captions").replaceChildren(...original.map((caption) => element("li", {}, ...captionParts(caption))));
  $("marks").replaceChildren(...legend.map(legendRow));
}

function setAsideRow({ text, part }) {
  const use = () => {
    finishEditing();
    const captions = [...current.captions, typedCaption(text)];
    change("adding a caption", [[current, { captions }]], chosenIndex());
  };
  return element(
    "li",
    {},
    element("span", { className: "text" }, text, " ", element("small", { className: "faint" }, `(${part})`)),
    element("button", { onclick: use, ariaLabel: `Use here: ${text}` }, "Use here"),
  );
}

function legendRow({ tag, style, sample, meaning }) {
  const example = element(tag, { className: style }, sample);
  if (tag === "meter") example.value = sample;
  return element("div", {}, element("dt", {}, example), element("dd", {}, meaning));
}

on("restore", "click", () => {
  finishEditing();
  if (!current.details) return;
  change("restoring the model's captions", [[current, { captions: current.details.original, dropped: [], accepted: false }]]);
});
on(events, "reconnected", () => {
  connections++;
  fetchDetails();
});
