"""Waiting inside a tool call, with no thread held and for less time than a client allows."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Codex and the TypeScript SDK give up on a call after 60 s.
MAX_SECONDS = 45


async def until(look: Callable[[], T], seconds: float) -> T:
    """The first true thing that `look` returns, or its last when the time is up."""
    deadline = time.monotonic() + min(seconds, MAX_SECONDS)
    while not (found := await asyncio.to_thread(look)) and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    return found
