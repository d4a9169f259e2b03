// Sends this tab's actions to the server, and fetches what other tabs and a running batch have changed.
//
// An action is a list of operations, each `{key, before, after}`: a clip as the person saw it and as they
// left it. The server applies only the difference, so that what another tab did meanwhile is kept.
// Requests take turns, so an old answer never overwrites a newer one.
import * as api from "../api.js";
import { $, emit, notify, on } from "../dom.js";
import { addLemmas } from "../search.js";
import { clipOf, review, takeList, takeRow } from "./clips.js";
import { REVIEW_ID, adoptStored, dequeue, enqueue, outbox } from "./outbox.js";

const POLL_SECONDS = 3;
const RETRY_SECONDS = 1;
const MOST_ACTIONS_AT_ONCE = 100;
// Too large, or malformed. Any other failure may pass.
const FINAL_STATUSES = [413, 422];
const known = { version: "", changes: 0, serverRun: null };
let lastTurn = Promise.resolve();
// How long the last request took, if it brought the whole list.
let listingSeconds = 0;

// Goes up with each answer to saving.
export let saveCount = 0;

function inTurn(task) {
  const turn = lastTurn.then(task);
  lastTurn = turn.catch(() => {});
  return turn;
}

export const afterSaving = () => inTurn(() => {});

// The change shows at once, so the next key acts on its outcome.
export function perform(label, operations) {
  enqueue(label, operations);
  showAndSend(operations);
}

function showAndSend(operations) {
  for (const { key, after } of operations) Object.assign(clipOf(key) ?? {}, after);
  if ($("saved").textContent !== "Not saved") $("saved").textContent = "Saving…";
  inTurn(sendOutbox);
  emit("changed");
}

async function sendOutbox() {
  let notice = null;
  let most = MOST_ACTIONS_AT_ONCE;
  while (outbox.length) {
    const actions = outbox.slice(0, most);
    try {
      takeAnswer(actions, await api.json("review/actions", { review: REVIEW_ID, actions }));
      notice?.remove();
      notice = null;
      $("saved").textContent = outbox.length ? "Saving…" : "Saved";
    } catch (error) {
      if (!FINAL_STATUSES.includes(error.status)) {
        known.serverRun = null;
        $("saved").textContent = "Not saved";
        notice ??= notify(`Not saved yet: ${error.message}. This browser keeps your changes, and keeps trying.`);
        await api.pause(RETRY_SECONDS);
      } else if (actions.length > 1) {
        most = 1; // Only the action at fault is given up.
      } else {
        dequeue(1);
        tellOfRefusal(actions[0], error.message);
        $("saved").textContent = "Not saved";
        known.version = ""; // Every clip is fetched again.
      }
    }
  }
}

function takeAnswer(actions, answer) {
  dequeue(actions.length);
  saveCount++;
  for (const text of answer.notices) notify(text, "warning");
  for (const action of actions) {
    const operations = action.operations.filter(({ key }) => answer.unknown.includes(key));
    if (operations.length) tellOfRefusal({ ...action, operations }, "the clip is no longer in the results");
  }
  takeRows(answer);
  emit("changed");
}

function tellOfRefusal({ label, operations }, cause) {
  const typed = operations.flatMap(({ before, after }) =>
    after.captions.filter(({ text, mine }) => mine && !before.captions.some((old) => old.text === text)),
  );
  const words = typed.map(({ text }) => `“${text}”`).join(", ");
  notify(`Not saved (${label}): ${cause}.${words && ` You wrote ${words}.`}`);
}

// A clip with actions still to send stays as it is on screen. Its row comes with the answer to the last one.
function takeRows({ clips, lemmas, server_run }) {
  const waiting = new Set(outbox.flatMap(({ operations }) => operations.map(({ key }) => key)));
  for (const row of clips) {
    if (!waiting.has(row.key) || !clipOf(row.key)) takeRow(row);
  }
  addLemmas(review.lemmas, lemmas);
  if (server_run !== known.serverRun) {
    known.serverRun = server_run;
    emit("reconnected");
  }
}

async function fetchChanges() {
  const began = performance.now();
  const query = new URLSearchParams({ review: REVIEW_ID, version: known.version, since: known.changes });
  const answer = await api.json(`review/clips?${query}`).catch((error) => {
    known.serverRun = null;
    throw error;
  });
  const isNewList = answer.version !== known.version;
  listingSeconds = isNewList && known.version ? (performance.now() - began) / 1000 : 0;
  known.version = answer.version;
  known.changes = answer.changes;
  review.facts = answer.facts;
  takeRows(answer);
  if (isNewList) {
    takeList(answer.clips.map(({ key }) => key));
    emit("listed");
  }
  if (isNewList || answer.clips.length) emit("changed");
}

export const sync = () => inTurn(fetchChanges);

async function syncIfVisible() {
  if (document.hidden) return;
  // A server that is away matters only once there is something to save.
  await sync().catch((error) => error.status === 409 && notify(`Not up to date: ${error.message}.`));
}

export async function open() {
  await sync();
  $("saved").textContent = "Saved";
  adoptStored();
  if (outbox.length) showAndSend(outbox.flatMap(({ operations }) => operations));
  on(document, "visibilitychange", syncIfVisible);
  on(window, "focus", syncIfVisible);
  keepPolling();
}

async function keepPolling() {
  while (true) {
    // A large file that a batch is writing takes a while to read again, and the batch needs the processor.
    await api.pause(POLL_SECONDS + 20 * Math.min(listingSeconds, 3));
    await syncIfVisible();
  }
}
