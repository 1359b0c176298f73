"""Bytes to text, for models and tables alike."""

from __future__ import annotations

import charset_normalizer


def decode(content: bytes) -> str | None:
    """The text of a UTF-8, UTF-16 or Windows file, without its byte order mark. None if it is not text."""
    # Symbols look like noise to the library, so its ranking is not used: what is valid UTF-8 is read as that.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf"), preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: match.could_be_from_charset == ["cp1252"], default=None)
    return None if match is None else str(match)
