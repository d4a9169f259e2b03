// The thumbnails. Only the rows in view are elements, so 10,000 clips cost no more than 50.
import * as api from "../api.js";
import { $, clamp, clock, element, events, isStale, on } from "../dom.js";
import { isDoubtful, isEditable } from "../saving/clips.js";
import { current } from "../selection.js";
import { shown } from "./filters.js";

const LEAST_WIDTH = 136;
const TEXT_HEIGHT = 62;
// A browser opens six connections to a server, and saving must not wait behind thumbnails.
const MOST_LOADING = 2;
const SETTLING_MS = 60;
const cells = new Map();
let loading = 0;
let settling = null;
// A thumbnail that failed is asked for again in the next round, even if it was on its way when that began.
let round = 1;

function layout() {
  const columns = Math.max(2, Math.floor($("cells").clientWidth / LEAST_WIDTH));
  const width = $("cells").clientWidth / columns;
  return { columns, width, height: Math.round((width * 9) / 16) + TEXT_HEIGHT };
}

export function drawGrid() {
  const { columns, width, height } = layout();
  $("cells").style.height = `${Math.ceil(shown.length / columns) * height}px`;
  const { scrollTop, clientHeight } = $("grid");
  const first = Math.max(0, Math.floor(scrollTop / height) - 1) * columns;
  const stop = (Math.ceil((scrollTop + clientHeight) / height) + 1) * columns;
  const inView = shown.slice(first, stop);
  for (const [clip, cell] of cells) {
    if (inView.includes(clip)) continue;
    cells.delete(clip);
    cell.remove();
  }
  inView.forEach((clip, offset) => {
    const cell = cells.get(clip) ?? makeCell(clip);
    const index = first + offset;
    cell.style.left = `${(index % columns) * width}px`;
    cell.style.top = `${Math.floor(index / columns) * height}px`;
    cell.style.width = `${width}px`;
    cell.style.height = `${height}px`;
    const inItsPlace = $("cells").children[offset] ?? null;
    if (inItsPlace !== cell) $("cells").insertBefore(cell, inItsPlace);
    label(cell, clip);
  });
  clearTimeout(settling);
  settling = setTimeout(loadThumbnails, SETTLING_MS);
}

export function reveal(clip) {
  const index = shown.indexOf(clip);
  if (index < 0) return;
  const { columns, height } = layout();
  const top = Math.floor(index / columns) * height;
  const { scrollTop, clientHeight } = $("grid");
  $("grid").scrollTop = clamp(scrollTop, Math.min(top + height - clientHeight, top), top);
}

function makeCell(clip) {
  const time = clip.scene === null ? "" : `${clock(clip.start ?? 0)} `;
  const cell = element(
    "button",
    { className: "cell", title: clip.name, value: clip.key },
    element("span", { className: "picture" }),
    element("b", {}, time + clip.name.split("/").at(-1)),
    element("span", { className: "first" }),
    element("span", { className: "badges" }),
  );
  cells.set(clip, cell);
  return cell;
}

function label(cell, clip) {
  const applies = {
    failed: clip.error !== null,
    dropped: clip.dropped_shot !== null,
    accepted: clip.accepted,
    edited: clip.edited,
    doubtful: isDoubtful(clip),
    warned: clip.warnings.length > 0 && isEditable(clip),
  };
  const badges = Object.keys(applies).filter((name) => applies[name]);
  const text = clip.error ?? clip.dropped_shot ?? clip.captions[0]?.text ?? "No captions";
  cell.ariaCurrent = clip === current;
  cell.tabIndex = clip === current ? 0 : -1;
  if (!isStale(cell, badges, text)) return;
  cell.querySelector(".first").textContent = text;
  cell.querySelector(".badges").replaceChildren(...badges.map((name) => element("span", { className: `is-${name}` }, name)));
}

function loadThumbnails() {
  for (const [clip, cell] of cells) {
    if (loading === MOST_LOADING) return;
    if (cell.isBusy || cell.askedInRound === round || cell.querySelector("img") || clip.error !== null) continue;
    cell.isBusy = true;
    cell.askedInRound = round;
    loading++;
    const image = element("img", { alt: "", src: api.addressOf(clip, "thumbnail") });
    image.onload = image.onerror = ({ type }) => {
      if (type === "load") cell.firstChild.append(image);
      cell.isBusy = false;
      loading--;
      loadThumbnails();
    };
  }
}

function retryThumbnails() {
  round++;
  loadThumbnails();
}

on("grid", "scroll", drawGrid, { passive: true });
new ResizeObserver(drawGrid).observe($("grid"));
on(events, "reconnected", retryThumbnails);
on(events, "listed", retryThumbnails); // A video may have been moved or written meanwhile.
