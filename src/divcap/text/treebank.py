"""Penn Treebank conventions for one run of text without spaces.

The rules describe the observed output of the tokeniser that pycocoevalcap runs (CoreNLP 3.4.1). At each
position the rule that matches the most text wins, and the earlier rule wins a tie. A rule may read past its
token: the token is then group 1, and the rest counts towards the length only.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache

FUSED_WORDS = frozenset(["cannot", "gimme", "gonna", "gotta", "lemme", "wanna"])

_ABBREVIATIONS = (
    "adj|adm|adv|al|ala|alex|apr|ariz|assn|assoc|atty|aug|ave|bldg|blvd|brig|bros|calif|capt|cf|cie|cmdr|co|"
    "col|colo|conn|corp|cos|cpl|ct|dec|dept|det|dr|drs|ed\\.d|esq|est|etc|ext|feb|fla|fri|ft|ga|gen|gov|hon|"
    "inc|ind|intl|jan|jos|jr|jul|jun|kan|ky|lieut|lt|ltd|maj|mar|md|messrs|mich|minn|mlle|mme|mo|mon|mont|mr|"
    "mrs|ms|mt|natl|neb|nev|nov|oct|okla|penn|pfc|ph\\.d|ph|plc|pres|prof|pvt|rd|rep|rev|rt|sen|sep|sept|seq|"
    "sgt|sq|sr|st|ste|supt|sys|tel|tenn|thu|thurs|treas|tue|tues|univ|va|vs|vt|wed|wis|wm|wyo"
)
# These are ordinary words unless they start with a capital.
_CAPITAL_ABBREVIATIONS = "Ark|Az|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash"
_SPELLINGS = {
    "(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-",
    "€": "$", "¤": "$", "£": "#", "¢": "cents",
    "¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3",
    "&amp;": "&", "&lt;": "<", "&gt;": ">",
}  # fmt: skip
_CURLY = "\u2019\x92"
_OPENING = "`\u2018\u201b\x91"
_QUOTES = f"'\"{_CURLY}{_OPENING}\u201c\u201d\x93\x94«»\u2039\u203a"
_STRAIGHTEN = str.maketrans(dict.fromkeys(_CURLY, "'") | dict.fromkeys(_OPENING, "`"))

_Rule = tuple[re.Pattern[str], Callable[[str], str]]


def split_chunk(chunk: str) -> Iterator[str]:
    """The tokens of `chunk`, case and punctuation kept. Emoji and control characters give none."""
    # Soft hyphens are invisible, and the lone surrogates that JSON can hold cannot be encoded.
    chunk = re.sub("[\xad\ud800-\udfff]", "", chunk)
    position = 0
    while position < len(chunk):
        matches = [(match, spell) for pattern, spell in _rules() if (match := pattern.match(chunk, position))]
        match, spell = max(matches, key=lambda found: found[0].end())
        text = match[match.re.groups]
        if token := spell(text):
            yield token
        position += len(text)


def _symbol(text: str) -> str:
    if len(text) == 1 and (ord(text) > 0xFFFF or unicodedata.category(text)[0] in "CM"):
        return ""
    return _SPELLINGS.get(text.lower(), text)


def _straight(text: str) -> str:
    return text.translate(_STRAIGHTEN)


def _emoticon(text: str) -> str:
    return text.replace("(", "-LRB-").replace(")", "-RRB-")


def _letters() -> str:
    """A character class body. `\\w` will not do: it has '²' and lacks the vowel signs of Indic scripts."""
    flags = "".join(
        "y" if chr(code).isalpha() or (code < 0x1000 and unicodedata.category(chr(code))[0] == "M") else "n"
        for code in range(0x10000)
    )
    return "".join(f"{chr(run.start())}-{chr(run.end() - 1)}" for run in re.finditer("y+", flags))


@cache
def _rules() -> list[_Rule]:
    letters = _letters()
    letter = f"[{letters}]"
    alnum = rf"[{letters}\d]"
    tick = f"['{_CURLY}]"
    any_tick = f"['{_CURLY}{_OPENING}]"
    word = f"{letter}{alnum}*(?:[.!?]{letter}{alnum}*)*"
    clitic = f"{tick}(?i:s|m|d|re|ve|ll)"
    negation = f"[nN]{any_tick}[tT]"
    piece = f"(?:[dDoOlL]{any_tick}{alnum})?{alnum}+"
    compound = f"{piece}(?:[-_\u2010\u2011]{piece})*"
    initials = r"[A-Za-z](?:\.[A-Za-z])+"
    slash_side = "[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
    url_tail = r"[^\"<>|()]*[^\"<>|.!?(){},-]"
    fused = "|".join(f"{fused_word[:3]}(?={fused_word[3:]})" for fused_word in sorted(FUSED_WORDS))
    rules: list[tuple[str, Callable[[str], str]]] = [
        (f"(?i:({fused})(?:not|me|na|ta))", str),
        (f"(?i:({tick}t)(?:is|was))", _straight),
        (f"({word}){clitic}", str),
        (f"([A-Za-z]*[A-MO-Za-mo-z]){negation}", str),
        (word, str),
        (f"{clitic}(?![A-Za-z])|{negation}", _straight),
        (f"[{_CURLY}](?i:s|m|d|re|ve|ll)", _straight),
        (f"(?i:{tick}(?:n{tick}|em|till?|cause|[2-9]0s|\\d\\d$)|'n$|[{_CURLY}]n)", str),
        (f"(?i:(?:ol|somethin|dunkin|[ldj]){tick}|c'mon|e'er|ev'ry|li'l|nat'l|nor'easter|s'mores)", str),
        (f"([yY]{tick}){letter}", str),
        (f"[A-HJ-XZn]{any_tick}{letter}{{2,}}", str),
        (f"{letter}+[aeiouyAEIOUY]{any_tick}[aeiouA-Z]{letter}*", str),
        (rf"(?:(?i:{_ABBREVIATIONS})|{_CAPITAL_ABBREVIATIONS}|{initials}|[A-Za-z])\.", str),
        (rf"({word}\.|{compound}\.)[,;:]", str),
        (compound, str),
        (rf"[A-Za-z0-9][A-Za-z0-9.,]*(?:-(?:{initials}\.|[A-Za-z0-9]+))+", str),
        (f"{slash_side}(?:\\\\?/{slash_side}){{1,2}}", str),
        (r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)", str),
        (r"[A-Z]+(?:(?:&amp;|[+&])[A-Z]+)+", lambda text: text.replace("&amp;", "&")),
        (r"[A-Z]*\$|(?i:c\+\+|[cf]#|anti-|pro-)|\d+\.[xX]$", str),
        (f"#{word}|@[A-Za-z_][A-Za-z_0-9]*", str),
        (f"(?i:https?)://{url_tail}|(?:[a-z]+\\.)+(?:com|net|org|edu)/{url_tail}", str),
        (r"[A-Za-z0-9][^\"<>|(){}@]*@(?:[^\"<>|(){}.]+\.)*[^\"<>|(){}.]+", str),
        (r"</?[A-Za-z][\w:.-]*/?>", str),
        (r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])(?![A-Za-z])", _emoticon),
        (r"[-^x=~<>']_[-^x=~<>']", str),
        (r"-{5,}|[?!]+|\*+|_+|#+|@+|<<|>>", str),
        (f"-+|\\.+|[{_QUOTES}…\u2013—―\u2010\u2011]|&(?:quot|apos|nbsp|mdash|ndash);", lambda _: ""),
        ("(?i:&(?:amp|lt|gt);)|(?s:.)", _symbol),
    ]
    return [(re.compile(pattern), spell) for pattern, spell in rules]
