// The one rule by which the review page and the report are searched.
const WORD = /[\p{L}\p{N}\p{M}]+/gu;
// These scripts put no spaces between words.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;

export const fold = (text) => text.normalize().toLowerCase();
const wordsIn = (text) => fold(text).match(WORD) ?? [];

// A test of a video's `name` and `texts`, which passes if every word of `query` is in one or the other.
// In the texts, any form of the whole word counts: "dogs" finds "dog", but "cat" does not find "catch".
// In the name, its beginning is enough. `lemmas` is a table that `addLemmas` has filled.
export function matcher(query, lemmas) {
  const tests = wordsIn(query).map((word) => {
    if (UNSPACED.test(word)) return (name, text) => name.includes(word) || text.includes(word);
    const inName = new RegExp(/^\p{N}/u.test(word) ? word : `(?<!\\p{L})${word}`, "u");
    const forms = formsOf(word, lemmas).join("|");
    const inText = new RegExp(`(?<![\\p{L}\\p{N}])(?:${forms})(?![\\p{L}\\p{N}])`, "u");
    return (name, text) => inName.test(name) || inText.test(text);
  });
  return (name, texts) => {
    const folded = [fold(name), fold(texts.join("\n"))];
    return tests.every((test) => test(...folded));
  };
}

// A word may be a lemma and have one too: "building" finds both "buildings" and "builds".
function formsOf(word, lemmas) {
  const stems = [word, ...(lemmas.get(word) ?? [])];
  const inflected = [...lemmas].filter(([, own]) => stems.some((stem) => own.has(stem)));
  return [...stems, ...inflected.map(([form]) => form)];
}

// Adds pairs of a word and a lemma to `lemmas`, which maps each inflected word to the set of its lemmas.
export function addLemmas(lemmas, pairs) {
  for (const [word, lemma] of pairs) lemmas.set(word, (lemmas.get(word) ?? new Set()).add(lemma));
  return lemmas;
}
