// Plays the clip on screen, looping within its scene. What the browser cannot play is shown as frames.
import * as api from "../api.js";
import { $, clamp, clock, events, on } from "../dom.js";
import { goTo } from "../navigation.js";
import { review } from "../saving/clips.js";
import { current } from "../selection.js";
import { isEditing } from "./editor.js";

// The player's clock may differ from the decoder's by about a frame.
const MARGIN_SECONDS = 0.02;
const player = $("player");
const flipbook = { frames: [], timer: null, loading: null };
let loadedName = null;
let isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;

const isScene = () => current !== null && current.scene !== null && current.end !== null;
const playerTime = () => player.currentTime - current.offset;
const contains = (scene, time) => scene.start <= time + MARGIN_SECONDS / 2 && time < scene.end;
const isOutsideScene = () => isScene() && !contains(current, playerTime());

function rewind() {
  player.currentTime = current.offset + current.start + Math.min(MARGIN_SECONDS, (current.end - current.start) / 2);
}

function play() {
  player.play().catch(() => {}); // Another clip was chosen before this one began.
}

function unload() {
  loadedName = null;
  player.hidden = true;
  player.removeAttribute("src");
  player.load();
}

function showCurrent() {
  flipbook.loading?.abort();
  setFlipping(false);
  $("flipbook").hidden = true;
  $("viewing").textContent = "";
  if (!current || current.error !== null) return unload();
  if (current.name !== loadedName || player.readyState === 0 || current.scene === null) {
    loadedName = current.name;
    player.hidden = false;
    player.src = api.addressOf(current, "video");
  } else if (isOutsideScene()) {
    rewind();
  }
  if (isPlaying) play();
}

export function togglePlaying() {
  isPlaying = player.hidden ? !flipbook.timer : player.paused;
  if (player.hidden) setFlipping(isPlaying);
  else if (isPlaying) play();
  else player.pause();
}

async function showFrames() {
  if (player.hidden) return;
  unload();
  $("viewing").textContent = "Reading frames…";
  flipbook.frames = [];
  flipbook.loading = new AbortController();
  const { signal } = flipbook.loading;
  try {
    flipbook.frames = await api.json(api.addressOf(current, "frames"), undefined, signal);
  } catch (error) {
    if (!signal.aborted) $("viewing").textContent = `No picture: ${error.message}.`;
    return;
  }
  const frameCount = flipbook.frames.length;
  $("viewing").textContent = frameCount > 1 ? `This browser cannot play the file, so here are ${frameCount} of its frames.` : "";
  $("flipbook").hidden = false;
  $("flipping").hidden = frameCount === 1;
  $("frame").max = frameCount - 1;
  showFrame(0);
  setFlipping(isPlaying);
}

function showFrame(index) {
  $("frame").value = index;
  $("still").src = flipbook.frames[index].image;
  $("frame-time").textContent = clock(flipbook.frames[index].time);
}

function setFlipping(isOn) {
  clearInterval(flipbook.timer);
  flipbook.timer = null;
  const [first, second] = flipbook.frames;
  if (isOn && second) {
    const showNext = () => showFrame(($("frame").valueAsNumber + 1) % flipbook.frames.length);
    flipbook.timer = setInterval(showNext, 1000 * clamp(second.time - first.time, 0.04, 0.5));
  }
  $("flip").textContent = flipbook.timer ? "Pause" : "Play";
}

// Runs on every frame, as `timeupdate` would let a quarter second of the next scene through.
function keepInScene() {
  if (isScene() && !player.seeking) {
    const secondsPastEnd = playerTime() - current.end;
    if (secondsPastEnd >= -MARGIN_SECONDS && secondsPastEnd < 0.5) rewind();
  }
  if (!player.paused) requestAnimationFrame(keepInScene);
}

// Only a person's seeking goes to another scene. Playing never does, or a key would land on the wrong clip.
function followSeeking() {
  if (!isOutsideScene()) return;
  const hasLooped = player.currentTime === 0 && !player.paused;
  if (hasLooped) return rewind();
  const scene = review.clips.find((clip) => clip.name === current.name && clip.scene !== null && contains(clip, playerTime()));
  if (scene && !isEditing()) goTo(scene);
}

on(events, "chosen", showCurrent);
on(events, "reconnected", () => {
  if (player.hidden && $("flipbook").hidden) showCurrent();
});
on(player, "play", keepInScene);
on(player, "seeking", followSeeking);
on(player, "error", showFrames);
on(player, "loadedmetadata", () => {
  // A browser that knows only the sound's codec plays a blank picture without an error.
  if (!player.videoWidth) showFrames();
  else if (isScene()) rewind();
});
on("flip", "click", togglePlaying);
on("frame", "input", () => {
  setFlipping(false);
  showFrame($("frame").valueAsNumber);
});
