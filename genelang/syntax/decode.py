"""Bytes to text, for models and tables alike."""

from __future__ import annotations

import charset_normalizer


def decode(content: bytes) -> str | None:
    """The text of a UTF-8, UTF-16 or Windows file, without its byte order mark. None if it is not text."""
    match = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    return None if match is None else str(match)
