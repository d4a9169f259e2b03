"""What an English dictionary knows of a word."""


def base_forms(word: str) -> dict[str, tuple[str, ...]]:
    """By part of speech, likeliest first: "leaves" gives {"NOUN": ("leave", "leaf"), "VERB": ("leave",)}."""
    # Captioning with a set model seldom needs the dictionary, and should not wait for it to load.
    from lemminflect import getAllLemmas

    return getAllLemmas(word)
