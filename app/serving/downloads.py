"""Translated files, which LibreTranslate's clients fetch with a second request. They stay in memory only."""

import asyncio
import secrets

from app.serving.parameters import Upload

KEPT_SECONDS = 600
_MOST_BYTES = 64 << 20
_MOST_FILES = 1000


class Downloads:
    def __init__(self) -> None:
        self._files: dict[str, Upload] = {}  # Oldest first.

    def add(self, file: Upload) -> str:
        """Returns a token that nobody can guess, since a download needs no key."""
        token = secrets.token_urlsafe()
        self._files[token] = file
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._files.pop, token, None)
        while len(self._files) > _MOST_FILES or sum(len(each.content) for each in self._files.values()) > _MOST_BYTES:
            del self._files[next(iter(self._files))]
        return token

    def get(self, token: str) -> Upload | None:
        return self._files.get(token)
