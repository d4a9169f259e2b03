// Changing clips, and this tab's own Undo and Redo. To undo an operation is to perform its reverse.
import { on } from "../dom.js";
import { clipOf, isListed, stateOf } from "./clips.js";
import { REVIEW_ID } from "./outbox.js";
import { perform } from "./sync.js";

const MOST_KEPT = 200;
const STORED_AS = `history ${REVIEW_ID}`;
const { done = [], undone = [] } = JSON.parse(sessionStorage.getItem(STORED_AS) ?? "{}");

// A closed video's changes cannot be seen, so they are passed over.
const isInView = ({ operations }) => operations.some(({ key }) => isListed(clipOf(key)));
const reversed = ({ key, before, after }) => ({ key, before: after, after: before });
const withoutRepeats = (captions) => [...new Map(captions.map((caption) => [caption.text, caption])).values()];

export const canUndo = () => done.some(isInView);
export const canRedo = () => undone.some(isInView);

// `edits` pairs clips with new values for any of `captions`, `dropped` and `accepted`.
// `chosen` is the place of the caption that Undo returns to.
export function change(label, edits, chosen = 0) {
  const operations = edits.map(([clip, values]) => {
    const after = { ...stateOf(clip), ...values };
    return { key: clip.key, before: stateOf(clip), after: { ...after, captions: withoutRepeats(after.captions) } };
  });
  done.push({ label, operations, chosen });
  if (done.length > MOST_KEPT) done.shift();
  undone.length = 0;
  perform(label, operations);
}

// Each returns the step that it took, or null.
export const undo = () => reverseLast(done, undone, "undoing");
export const redo = () => reverseLast(undone, done, "redoing");

function reverseLast(from, to, verb) {
  const index = from.findLastIndex(isInView);
  if (index < 0) return null;
  const [last] = from.splice(index, 1);
  const step = { ...last, operations: last.operations.map(reversed) };
  to.push(step);
  perform(`${verb} ${step.label}`, step.operations);
  return step;
}

// The history is stored only while the page is away. So it outlives a reload, and a copy of the tab has none.
on(window, "pageshow", () => sessionStorage.removeItem(STORED_AS));

export function storeHistory() {
  try {
    sessionStorage.setItem(STORED_AS, JSON.stringify({ done, undone }));
  } catch {
    // It is too large to store, so Undo starts afresh.
  }
}
