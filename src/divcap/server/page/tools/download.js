// Getting the reviewed captions out: as a download, or into the training set that is under review.
import * as api from "../api.js";
import { finishEditing } from "../clip/editor.js";
import { $, element, notify, on, say } from "../dom.js";
import { shown } from "../list/filters.js";
import { review } from "../saving/clips.js";
import { afterSaving, sync } from "../saving/sync.js";
import { current } from "../selection.js";

const SCOPES = {
  all: () => review.clips,
  accepted: () => review.clips.filter((clip) => clip.accepted),
  shown: () => shown,
  video: () => review.clips.filter((clip) => clip.name === current?.name),
};
let lastNotice = null;

function tellOfOmissions(name, notices) {
  lastNotice?.remove();
  if (notices.length) lastNotice = notify(`${name}:\n${notices.join("\n")}`, "warning");
}

export function openDownloading() {
  const hasSpeech = review.clips.some((clip) => clip.speech);
  for (const option of $("format").querySelectorAll("[data-speech]")) {
    option.hidden = option.disabled = !hasSpeech;
  }
  $("downloading").showModal();
}

function saveFile(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// The dialog closes at once, and a refusal is a notice, so that it never comes between a person and their keys.
async function download() {
  const format = $("format").value;
  const choice = { keys: SCOPES[$("scope").value]().map(({ key }) => key), only_mine: $("only-mine").checked };
  $("downloading").close();
  lastNotice?.remove();
  say("Preparing the download…");
  try {
    await afterSaving();
    const response = await api.request(`review/download/${format}`, choice);
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("UTF-8''")[1]);
    saveFile(await response.blob(), name);
    say(`Downloaded ${name}.`);
    tellOfOmissions(name, JSON.parse(response.headers.get("X-Notices")));
  } catch (error) {
    say("");
    lastNotice = notify(`Not downloaded: ${error.message}.`);
  }
}

async function writeTrainingSet() {
  finishEditing();
  $("write-set").disabled = true;
  say("Writing the training set…");
  try {
    await afterSaving();
    const { summary, notices } = await api.json("review/training-set", {});
    await sync();
    say(summary);
    tellOfOmissions("The training set", notices);
  } catch (error) {
    say("");
    lastNotice = notify(`The set was not written: ${error.message}.`);
  }
  $("write-set").disabled = false;
}

on("download", "submit", download);
on("write-set", "click", writeTrainingSet);
