// The actions that the server has not confirmed, oldest first.
//
// Each is also in the browser's storage, so that the next tab on these results sends what a closed one could
// not. The server knows an action by its id, and so applies it once however often it is sent.
export const REVIEW_ID = document.body.dataset.review;
const PREFIX = `unsaved ${REVIEW_ID} `;
let lastTime = 0;

export const outbox = [];

// Ids sort in the order of their actions.
function newId() {
  lastTime = Math.max(lastTime + 1, Date.now() * 1000);
  return `${lastTime}-${Math.random().toString(36).slice(2, 10)}`;
}

export function enqueue(label, operations) {
  const action = { id: newId(), label, operations };
  outbox.push(action);
  try {
    localStorage.setItem(PREFIX + action.id, JSON.stringify(action));
  } catch {
    // The storage is full. The action is still sent, and leaving the page before then asks first.
  }
}

export function dequeue(number) {
  for (const { id } of outbox.splice(0, number)) localStorage.removeItem(PREFIX + id);
}

export function adoptStored() {
  const names = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX));
  const stored = names.sort().map((name) => localStorage.getItem(name));
  outbox.push(...stored.filter(Boolean).map((text) => JSON.parse(text)));
}
