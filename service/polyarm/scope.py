"""A key's scope: the experiments that exist for it."""

import re
from collections.abc import Iterable

from polyarm import limits


class Scope:
    """The ids that match any of some patterns, in which `*` stands for any text. Case matters, as in ids."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        choices = (".*".join(map(re.escape, pattern.split("*"))) for pattern in self.patterns)
        # Python and PostgreSQL read this alike, so lists and single ids are held to the same expression.
        self.regex = f"^({'|'.join(choices)})$"
        self._matches = re.compile(self.regex).fullmatch

    def __contains__(self, id: str) -> bool:
        # No experiment has a longer id, and matching one against several stars could take long.
        return len(id) <= limits.ID_LENGTH and self._matches(id) is not None
