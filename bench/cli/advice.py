"""Errors come from code that all commands share, so their advice may name a flag that this command lacks."""

import re
from collections.abc import Collection

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_FLAG = re.compile(r"(?<![\w/-])--[a-z][a-z-]*")


def for_flags(message: str, flags: Collection[str]) -> str:
    """Without the sentences that name another flag. The first one stays, since it gives the cause."""
    cause, *advice = _SENTENCE_END.split(message)
    return " ".join([cause, *(sentence for sentence in advice if {*_FLAG.findall(sentence)} <= {*flags})])
