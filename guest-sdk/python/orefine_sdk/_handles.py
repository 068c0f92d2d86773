"""The host's handles last for one call. Leaving them to the collector would drop them at any later time."""

from contextlib import AbstractContextManager, ExitStack
from typing import TypeVar

Handle = TypeVar("Handle")

this_call = ExitStack()


def held(handle: AbstractContextManager[Handle]) -> Handle:
    return this_call.enter_context(handle)
