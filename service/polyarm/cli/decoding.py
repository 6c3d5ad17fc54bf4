"""Turning a user's file into text. It is not in `files`, since the client-only package lacks the library."""

import io
from typing import IO, TextIO

from charset_normalizer import from_bytes

# Left free, the library mistakes short files for other code pages. It knows UTF-16 by its byte order mark.
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
BLOCK_BYTES = 64 * 1024


def as_text(file: IO[bytes]) -> TextIO:
    """Decode a seekable file as it is read. Raise UnicodeError if it is in none of the encodings."""
    # The library also scores how much a text looks like prose, by which it refuses some tables and takes
    # others in UTF-8 for cp1252. With nothing to score, it goes by which encoding the bytes are valid in.
    match = from_bytes(
        _sample(file), cp_isolation=ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if match is None:
        raise UnicodeError
    file.seek(0)
    return io.TextIOWrapper(file, encoding=match.encoding, newline="")


def _sample(file: IO[bytes]) -> bytes:
    """Return the first block that is not plain ASCII, so that a long file need not be held in memory."""
    while (block := file.read(BLOCK_BYTES)) and block.isascii():
        pass
    sample = bytearray(block)
    while not sample[-2:].isascii() and (more := file.read(2)):  # never end inside a character
        sample += more
    return bytes(sample)
