// The page's controls, and drawing the current video.
import * as api from "./api.js";
import { element, finishEditing, isEditing, percent, showCaptions } from "./captions.js";
import { Video } from "./videos.js";

const SHOWN_CONCEPTS = 12;
const $ = (id) => document.getElementById(id);
const videos = [];
const unsaved = new Set();
let video = null;
let part = null;
let lastTask = Promise.resolve();
let tasks = 0;

// Tasks run one after another, so an old answer never overwrites a newer one.
function run(message, task) {
  if (tasks++ === 0) $("errors").replaceChildren();
  $("work").ariaBusy = true;
  lastTask = lastTask.then(async () => {
    $("status").textContent = message;
    $("status").textContent = await task().catch(showError);
    $("work").ariaBusy = --tasks > 0;
  });
}

function showError(error) {
  $("errors").append(element("p", { className: "error" }, error.message));
  return "";
}

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function wantedCount() {
  const { valueAsNumber, min, max } = $("count");
  return ($("count").value = Math.min(Math.max(Math.round(valueAsNumber) || 5, min), max));
}

function addFiles(files) {
  const [n, isSplit] = [wantedCount(), $("split").checked];
  for (const file of files) {
    run(`Captioning ${file.name}…`, async () => {
      const namesake = videos.find((other) => other.file.name === file.name);
      if (namesake && namesake.file.size !== file.size) {
        throw new Error(`${file.name}: another video of that name is open, and downloads would mix them up; rename it`);
      }
      const added = namesake ?? new Video(file);
      await added.open(n, isSplit);
      if (!namesake) {
        videos.push(added);
        $("videos").append(new Option(file.name));
      }
      // Someone who is typing a correction stays where they are.
      if (isEditing() && added !== video) showChoices();
      else showVideo(added);
      return `Captioned ${file.name}.`;
    });
  }
}

function showVideo(chosen) {
  finishEditing();
  if (chosen !== video) {
    const isStill = chosen.file.type.startsWith("image/");
    $("player").pause();
    $(isStill ? "still" : "player").src = chosen.url;
    [$("player").hidden, $("still").hidden, $("unplayable").hidden] = [isStill, !isStill, true];
  }
  video = chosen;
  $("work").hidden = false;
  $("name").textContent = video.file.name;
  $("videos").selectedIndex = videos.indexOf(video);
  $("split").checked = video.isSplit;
  $("scenes").replaceChildren(...(video.isSplit ? video.parts.map(sceneRow) : []));
  showChoices();
  showPart(partOnScreen());
}

function sceneRow(scene) {
  const { start, end } = scene.result;
  const onclick = () => {
    // A little way in, as the player's clock may differ from the decoder's by a frame.
    $("player").currentTime = start + Math.min(0.05, (end - start) / 2);
    showPart(scene);
  };
  const time = element("span", { className: "score" }, clock(start));
  return element("li", {}, element("button", { onclick }, time, element("span")));
}

const partOnScreen = () => video.parts.findLast(({ result }) => result.start <= $("player").currentTime) ?? video.parts[0];

function labelScenes() {
  $("scenes").querySelectorAll("button").forEach((button, number) => {
    button.ariaCurrent = video.parts[number] === part;
    button.lastChild.textContent = video.parts[number].captions[0]?.text ?? "";
  });
}

function showPart(chosen) {
  finishEditing();
  part = chosen;
  const { scene, start, end, warnings, concepts } = part.result;
  $("heading").textContent = scene === null ? "Captions" : `Captions, ${clock(start)} to ${clock(end)}`;
  $("warnings").replaceChildren(...warnings.map((text) => element("p", { className: "warning" }, text)));
  showCaptions(part, () => {
    unsaved.add(chosen);
    labelScenes();
  });
  const focused = [...$("concepts").querySelectorAll("button")].indexOf(document.activeElement);
  $("concepts").replaceChildren(...concepts.slice(0, SHOWN_CONCEPTS).map(conceptRow));
  $("concepts").querySelectorAll("button")[focused]?.focus();
  $("about").value = part.about.join(", ");
  labelScenes();
}

function conceptRow({ name, probability }) {
  const isChosen = part.about.includes(name);
  const onclick = () => steer(isChosen ? part.about.filter((word) => word !== name) : [name]);
  const button = element(
    "button",
    { className: "concept", ariaPressed: isChosen, onclick },
    element("span", {}, name),
    element("meter", { value: probability, ariaHidden: true }),
    element("small", {}, percent(probability)),
  );
  return element("li", {}, button);
}

function steer(about) {
  const [owner, target, n] = [video, part, wantedCount()];
  run("Captioning…", async () => {
    await owner.steer(target, n, about);
    if (part === target) showPart(target);
    else labelScenes();
    return about.length ? `Steered to: ${about.join(", ")}.` : "Captioned without steering.";
  });
}

const videosToDownload = () => ($("all").checked ? videos : [video]);

function showChoices() {
  $("switch").hidden = $("all-label").hidden = videos.length < 2;
  const chosen = videosToDownload();
  const hasScenes = chosen.some(({ isSplit }) => isSplit);
  for (const option of $("format").options) {
    const fits = ("scenes" in option.dataset || !hasScenes) && ("many" in option.dataset || chosen.length < 2);
    option.disabled = !fits;
    if (option.selected && !fits) $("format").value = "jsonl";
  }
}

// Not a task, so that corrections can be saved while a long video is being captioned.
async function download() {
  finishEditing();
  const onlyMine = $("only-mine").checked;
  const parts = videosToDownload().flatMap(({ parts }) => parts);
  const results = parts.map((each) => each.exported(onlyMine)).filter(({ captions }) => captions.length);
  if (!results.length) throw new Error("There are no captions to download; edit or add one first.");
  const name = await api.download(results, $("format").value);
  for (const saved of parts) unsaved.delete(saved);
  return `Downloaded ${name}.`;
}

function on(target, type, listener) {
  (typeof target === "string" ? $(target) : target).addEventListener(type, (event) => {
    if (type === "submit") event.preventDefault();
    listener(event);
  });
}

on("file", "change", () => {
  addFiles([...$("file").files]);
  $("file").value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  on(document, type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") addFiles([...event.dataTransfer.files]);
  });
}
on("split", "change", () => {
  const [owner, n, isSplit] = [video, wantedCount(), $("split").checked];
  if (!owner) return;
  run(`Captioning ${owner.file.name}…`, async () => {
    await owner.open(n, isSplit).finally(() => owner === video && showVideo(owner));
    return `Captioned ${owner.file.name}.`;
  });
});
on("count", "change", () => part && steer(part.about));
on("videos", "change", () => showVideo(videos[$("videos").selectedIndex]));
on("player", "timeupdate", () => {
  const isTyping = isEditing() || (document.activeElement === $("about") && $("about").value !== part.about.join(", "));
  if (!isTyping && !$("player").hidden && partOnScreen() !== part) showPart(partOnScreen());
});
for (const id of ["player", "still"]) on(id, "error", () => ([$(id).hidden, $("unplayable").hidden] = [true, false]));
// A browser that knows only the sound's codec plays a blank picture without an error.
on("player", "loadeddata", () => ($("unplayable").hidden = $("player").hidden || $("player").videoWidth > 0));
on("steer", "submit", () => steer($("about").value.toLowerCase().split(",").map((word) => word.trim()).filter(Boolean)));
on("reset", "click", () => steer([]));
on("all", "change", showChoices);
on("download", "submit", async () => {
  $("errors").replaceChildren();
  $("status").textContent = await download().catch(showError);
});
on(window, "beforeunload", (event) => (unsaved.size || isEditing()) && event.preventDefault());
