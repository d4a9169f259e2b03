// The clip on screen and its chosen caption: what the keys act on.
import { clamp, emit } from "./dom.js";

const chosen = { index: 0, text: null };

export let current = null;

export function setCurrent(clip) {
  if (clip === current) return;
  current = clip;
  chooseCaption(0);
  emit("chosen");
}

export const indexOfText = (text) => current.captions.findIndex((caption) => caption.text === text);

export function chooseCaption(index) {
  chosen.index = clamp(index, 0, (current?.captions.length ?? 0) - 1);
  chosen.text = current?.captions[chosen.index]?.text ?? null;
}

// The choice follows its caption when others come or go. If that caption goes, the choice keeps its place.
export function chosenIndex() {
  const index = indexOfText(chosen.text);
  chooseCaption(index < 0 ? chosen.index : index);
  return chosen.index;
}
