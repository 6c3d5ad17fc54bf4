"""The keys that the service accepts now: those in its variables, and those in its keys file as it changes."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2s
from pathlib import Path
from typing import NamedTuple

from polyarm.api import keys_file, tickets
from polyarm.api.keys_file import KeysFileError
from polyarm.schemas.replies import Role
from polyarm.scope import Scope
from polyarm.settings import ServiceSettings

logger = logging.getLogger(__name__)

READ_EVERY_SECONDS = 1
_ROLES_WITH_TICKETS = ("admin", "read")


class Caller(NamedTuple):
    """The authenticated sender of a request."""

    role: Role
    name: str  # shown in revisions and in the service's log
    secret: tickets.Secret | None = None  # signs the download tickets that this caller asks for
    scope: Scope | None = None  # None if it reaches every experiment
    has_ticket: bool = False  # it sent a ticket in place of a key


def digest(key: bytes) -> bytes:
    """Hash a key before it is looked up, so that the look-up's timing reveals nothing about real keys."""
    return blake2s(key).digest()


class Keyring:
    """Holds the caller of each key. Creating one raises KeysFileError if the keys file cannot be used."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._path = settings.keys_file
        self._in_variables = {
            key: _unnamed_caller(role, key) for role, keys in settings.keys_by_role.items() for key in keys
        }
        self._load(_read(self._path) if self._path else b"")

    @contextmanager
    def following_the_file(self) -> Iterator[None]:
        """Keep the keys up to date meanwhile. That takes a thread, so that a slow disk delays no request."""
        stop = threading.Event()
        if self._path:
            threading.Thread(target=self._follow, args=(self._path, stop), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _follow(self, path: Path, stop: threading.Event) -> None:
        """Act on the file whenever two reads in a row agree on something new.

        One read could catch it half written, and that can be valid: an entry without its last line has no
        `experiments`. Reading by path, unlike watching an inode or a time, sees any way of replacing a file.
        """
        earlier = in_use = complaint = None
        while not stop.wait(READ_EVERY_SECONDS):
            try:
                content = _read(path)
                has_settled, earlier = content == earlier, content
                if has_settled and content != in_use:
                    count = self._load(content)
                    logger.info("Keys in POLYARM_KEYS_FILE: %d", count)
                    in_use, complaint = content, None
            except KeysFileError as error:
                if str(error) != complaint:
                    logger.error("%s. The last good keys stay in use", error)
                in_use, complaint = None, str(error)

    def _load(self, content: bytes) -> int:
        """Put the file's keys in use, and return how many it has."""
        listed = keys_file.parse(content, self._in_variables)
        by_key = self._in_variables | {entry.key: _named_caller(entry) for entry in listed}
        # Requests read this from another thread, so it is replaced whole and never changed.
        self.callers = {digest(key.encode()): caller for key, caller in by_key.items()}
        return len(listed)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:  # the path is left out, in case the variable was given the keys themselves
        raise KeysFileError(f"the file cannot be read: {error.strerror}") from None


def _named_caller(entry: keys_file.ListedKey) -> Caller:
    secret = tickets.Secret(entry.key, entry.name) if entry.role in _ROLES_WITH_TICKETS else None
    return Caller(entry.role, entry.name, secret, entry.scope)


def _unnamed_caller(role: Role, key: str) -> Caller:
    """The caller of a key from a variable. An admin or read key is named after its fingerprint."""
    if role not in _ROLES_WITH_TICKETS:
        return Caller(role, role)
    secret = tickets.Secret(key, role)
    return Caller(role, f"{role}-{secret.fingerprint}", secret)
