// Asking the model for other captions of the clip on screen. It takes seconds, and the review goes on meanwhile.
import * as api from "../api.js";
import { $, element, emit, events, isStale, notify, on, percent, say, wholeNumberIn } from "../dom.js";
import { change } from "../saving/history.js";
import { current } from "../selection.js";
import { editor } from "./editor.js";

const SHOWN_CONCEPTS = 12;
// Each clip's latest request, until it is answered.
const requests = new Map();
let lastTurn = Promise.resolve();

const topics = () => $("about").value.toLowerCase().split(",").map((topic) => topic.trim()).filter(Boolean);

function setTopics(text) {
  $("about").value = text;
  emit("changed");
}

function steer() {
  const clip = current;
  const request = { n: wholeNumberIn($("count")), about: topics() };
  const wasAccepted = clip.accepted;
  // Of several quick requests for one clip, only the last is worth the model's time.
  const isLatest = () => requests.get(clip) === request;
  requests.set(clip, request);
  say("Captioning…");
  emit("changed");
  lastTurn = lastTurn.then(async () => {
    try {
      const answer = isLatest() && (await api.json(api.addressOf(clip, "steer"), request));
      if (!isLatest()) return;
      if (clip.accepted && !wasAccepted) say(`Not steered: ${clip.name} was accepted meanwhile.`);
      else say(takeAnswer(clip, request.about, answer));
    } catch (error) {
      say("");
      notify(`Not steered: ${error.message}.`);
    }
    if (isLatest()) requests.delete(clip);
    emit("changed");
  });
}

// Replaces the model's captions, and returns what to say. One's own stay, and so does one that is being edited.
function takeAnswer(clip, about, answer) {
  const notes = answer.notes.join("; ");
  if (answer.found === "none") return `Not steered: ${notes}.`;
  const stays = ({ text, mine }) => mine || (clip === current && text === editor?.oldText);
  const unwanted = new Set([...clip.dropped, ...clip.captions.filter(stays).map(({ text }) => text)]);
  const captions = answer.captions.filter(({ text }) => !unwanted.has(text));
  if (!captions.length) return `Nothing changed: the model had no new caption${notes && "; "}${notes}.`;
  clip.captions.forEach((caption, index) => {
    if (stays(caption)) captions.splice(index, 0, caption);
  });
  clip.about = about;
  change(about.length ? "steering" : "captioning again", [[clip, { captions, accepted: false }]]);
  if (answer.found === "some") return `Steered in part: ${notes}.`;
  return `${about.length ? `Steered to: ${about.join(", ")}` : "Captioned again"}${notes && "; "}${notes}.`;
}

function conceptRow({ name, probability }) {
  const isChosen = topics().includes(name);
  const onclick = () => {
    setTopics(isChosen ? "" : name);
    if (!isChosen) steer();
  };
  const button = element(
    "button",
    { className: "concept", ariaPressed: isChosen, onclick },
    element("span", {}, name),
    element("meter", { value: probability, ariaHidden: true }),
    element("small", {}, percent(probability)),
  );
  return element("li", {}, button);
}

export function drawSteering() {
  $("writing").ariaBusy = requests.has(current);
  $("ask").textContent = topics().length ? "Steer" : "Caption again";
  const concepts = current.details?.concepts.slice(0, SHOWN_CONCEPTS) ?? [];
  if (!isStale($("concepts"), concepts, topics())) return;
  const buttons = () => [...$("concepts").querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  $("concepts").replaceChildren(...concepts.map(conceptRow));
  buttons()[focused]?.focus();
}

on("steer", "submit", steer);
on("about", "input", drawSteering);
on("clear", "click", () => setTopics(""));
on(events, "chosen", () => {
  $("about").value = current?.about?.join(", ") ?? "";
});
