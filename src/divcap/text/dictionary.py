"""What an English dictionary knows of a word.

Captioning with a set model seldom needs it, so it is loaded only when it is asked.
"""


def base_forms(word: str) -> dict[str, tuple[str, ...]]:
    """By part of speech, likeliest first: "leaves" gives {"NOUN": ("leave", "leaf"), "VERB": ("leave",)}."""
    from lemminflect import getAllLemmas

    return getAllLemmas(word)


def verb_forms(word: str) -> list[str]:
    """Every form of the verbs that it can be: "running" gives "ran", "run", "running" and "runs"."""
    from lemminflect import getAllInflections

    tenses = [getAllInflections(verb, "VERB") for verb in base_forms(word).get("VERB", ())]
    return sorted({form for tense in tenses for forms in tense.values() for form in forms})
