// What the page knows of the videos. The user's changes are kept apart from the model's captions, so
// that steering, which replaces the latter, never loses one.
import * as api from "./api.js";

// A whole video or one scene.
export class Part {
  mine = [];
  rejected = new Set();
  about = [];

  constructor(result) {
    this.result = result;
  }

  get captions() {
    const own = new Set(this.mine.map((caption) => caption.text));
    return [...this.mine, ...this.result.captions.filter(({ text }) => !own.has(text) && !this.rejected.has(text))];
  }

  remove(caption) {
    this.rejected.add(caption.text);
    this.mine = this.mine.filter((other) => other !== caption);
  }

  // Puts `text` in place of the caption `old`, or adds it. Returns the new caption.
  write(text, old) {
    const words = new Set(wordsOf(text).map((word) => word.toLowerCase()));
    const concepts = (old?.concepts ?? []).filter((concept) => concept.words.some((word) => words.has(word)));
    const caption = { text, score: 1, concepts };
    const place = this.mine.includes(old) ? this.mine.indexOf(old) : this.mine.length;
    if (old) this.remove(old);
    this.mine.splice(place, 0, caption);
    this.mine = this.mine.filter((other) => other === caption || other.text !== text);
    return caption;
  }

  exported(onlyMine) {
    const isChanged = this.mine.length || this.rejected.size;
    const signature = this.result.signature + (isChanged ? "|corrected" : "");
    return { ...this.result, signature, handle: null, captions: onlyMine ? this.mine : this.captions };
  }
}

export class Video {
  // The parts as a whole video (under false) and as scenes (under true); each keeps its own corrections.
  #parts = new Map();
  isSplit = false;

  constructor(file) {
    this.file = file;
    this.url = URL.createObjectURL(file);
  }

  get parts() {
    return this.#parts.get(this.isSplit);
  }

  async open(n, isSplit) {
    if (!this.#parts.has(isSplit)) {
      const results = await api.caption(this.file, n, isSplit);
      this.#parts.set(isSplit, results.map((result) => new Part(result)));
    }
    this.isSplit = isSplit;
  }

  async steer(part, n, about) {
    try {
      part.result = await api.steer(part.result.handle, n, about);
    } catch (error) {
      if (error.status !== 404) throw error;
      // The server has let the frames go.
      const isSplit = part.result.scene !== null;
      const fresh = await api.caption(this.file, 1, isSplit);
      this.#parts.get(isSplit).forEach((other, number) => (other.result.handle = fresh[number].handle));
      part.result = await api.steer(part.result.handle, n, about);
    }
    part.about = about;
  }
}

// Words and what is between them, in turn.
export const wordsOf = (text) => text.split(/([\p{L}\p{N}]+(?:-[\p{L}\p{N}]+)*)/u);
