"""How a search matches. Case and accents do not matter, and a space also stands for `-`, `_` or `.`."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]")  # the marks of other scripts make different letters, so they stay
_STROKED_LETTERS = str.maketrans("øłđħ\N{LATIN SMALL LETTER DOTLESS I}", "oldhi")


def folded(text: str) -> str:
    """The form in which a text is stored for searching, and searched for."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain).translate(_STROKED_LETTERS)


def pattern_for(search: str) -> str:
    """A regular expression that finds a search in folded text. Python and PostgreSQL read it alike."""
    return "[-_. ]".join(map(re.escape, folded(search).split(" ")))
