// Uploading, splitting, joining and closing videos. The review goes on while the model works.
import * as api from "../api.js";
import { finishEditing } from "../clip/editor.js";
import { $, count, emit, notify, on, say, wholeNumberIn } from "../dom.js";
import { goTo, neighbours } from "../navigation.js";
import { review } from "../saving/clips.js";
import { afterSaving, sync } from "../saving/sync.js";
import { current } from "../selection.js";

const MOST_BYTES = Number($("file").dataset.mostBytes);
// The names of the videos that are being split or joined.
const dividing = new Set();
const failures = { causes: [], notice: null };
let lastUpload = Promise.resolve();

export let uploadsLeft = 0;

// However many fail, there is one notice to dismiss.
function tellOfFailure(cause) {
  if (!failures.notice?.isConnected) failures.causes = [];
  failures.causes.push(cause);
  failures.notice?.remove();
  failures.notice = notify(`${count(failures.causes.length, "file")} failed:\n${failures.causes.join("\n")}`);
}

// Returns the video's name in the list.
async function send(file, options) {
  if (/\.jsonl$/i.test(file.name)) throw new Error(`to review a results file, run: divcap serve ${file.name}`);
  if (file.size > MOST_BYTES) throw new Error(`is larger than this server's limit of ${MOST_BYTES / 2 ** 20} MB`);
  const form = new FormData();
  for (const [name, value] of Object.entries({ ...options, file })) form.append(name, value);
  const { name, error } = await api.json("review/uploads", form);
  await sync();
  if (error !== null) throw new Error(error);
  return name;
}

function upload(files) {
  const options = { n: wholeNumberIn($("upload-count")), scenes: $("upload-scenes").checked };
  uploadsLeft += files.length;
  files.forEach((file, index) => {
    lastUpload = lastUpload.then(async () => {
      say(`Captioning ${file.name}${files.length > 1 ? ` (${index + 1} of ${files.length})` : ""}…`);
      try {
        say(`Captioned ${await send(file, options)}.`);
      } catch (error) {
        say("");
        tellOfFailure(`${file.name}: ${error.message}`);
      }
      uploadsLeft--;
    });
  });
}

async function splitOrJoin() {
  finishEditing();
  const clip = current;
  const scenes = clip.scene === null;
  dividing.add(clip.name);
  emit("changed");
  say(`Captioning ${clip.name} ${scenes ? "scene by scene" : "as a whole"}…`);
  try {
    await afterSaving();
    const { parts } = await api.json(api.addressOf(clip, "divide"), { n: wholeNumberIn($("upload-count")), scenes });
    await sync();
    // There are none if the video was closed meanwhile.
    if (parts) say(scenes ? `Split ${clip.name} into ${count(parts, "scene")}.` : `Joined the scenes of ${clip.name}.`);
  } catch (error) {
    say("");
    notify(`Not ${scenes ? "split" : "joined"}: ${error.message}.`);
  }
  dividing.delete(clip.name);
  emit("changed");
}

// The view moves on at once, so that the next key does not land on a video that is going.
async function close() {
  const closed = current;
  goTo([...neighbours(1), ...neighbours(-1)].find(({ name }) => name !== closed.name) ?? null);
  try {
    await afterSaving();
    await api.json(api.addressOf(closed, "close"), {});
    await sync();
    say(`Closed ${closed.name}.${closed.error === null ? " Adding it again brings back its corrections." : ""}`);
  } catch (error) {
    notify(`Not closed: ${error.message}.`);
  }
}

export function drawVideoActions() {
  $("video-actions").hidden = !review.facts.takes_uploads;
  $("divide").hidden = current.error !== null;
  $("divide").disabled = dividing.has(current.name);
  $("divide").textContent = current.scene === null ? "Split into scenes" : "Join the scenes";
}

on("divide", "click", splitOrJoin);
on("close", "click", close);
on("file", "change", () => {
  upload([...$("file").files]);
  $("file").value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  on(document, type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type !== "drop") return;
    if (review.facts?.takes_uploads) upload([...event.dataTransfer.files]);
    else say("This page shows a batch. To add videos, caption them into its results file.");
  });
}
