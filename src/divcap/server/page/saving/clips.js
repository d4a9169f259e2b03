// The page's copy of the clips, with this tab's changes in it whether or not the server has them yet.
const byKey = new Map();
let listed = new Set();

// `facts` are the server's, about the results as a whole. `lemmas` are for searching.
export const review = { clips: [], facts: null, lemmas: new Map() };

export const clipOf = (key) => byKey.get(key);
export const isListed = (clip) => listed.has(clip);
export const isEditable = (clip) => clip !== null && clip.error === null && clip.dropped_shot === null;
export const needsReview = (clip) => isEditable(clip) && !clip.accepted;
export const isDoubtful = (clip) => !clip.accepted && clip.captions.some((caption) => caption.is_doubtful);

// All of a clip that a person can change. A caption is known by its text, which is unique in its clip.
export const stateOf = ({ captions, dropped, accepted }) => ({ captions, dropped, accepted });

// A clip stays the same object for the life of the page, and outlives its place in the list.
export function takeRow(row) {
  byKey.set(row.key, Object.assign(clipOf(row.key) ?? {}, row));
}

export function takeList(keys) {
  review.clips = keys.map(clipOf);
  listed = new Set(review.clips);
}
