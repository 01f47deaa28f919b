"""Keeping absolute paths out of the tables and pages that users share."""

import re
from os.path import isdir

_ROOT = re.compile(r"(?<![\w.:/\\~])(?:[A-Za-z]:)?[/\\]")
_SEPARATOR = re.compile(r"[/\\]+")


def without_machine_paths(text: str) -> str:
    """Shorten each absolute path in a message to its last folder and what follows.

    Only the disk can tell where a path ends, since a folder's name may hold spaces.
    """
    position = 0
    while root := _ROOT.search(text, position):
        start, folder, kept = root.start(), root.end(), root.start()
        for separator in _SEPARATOR.finditer(text, root.end()):
            # Unlike Path's, this takes text that is too long to be a name.
            if not isdir(text[start : separator.start()]):  # noqa: PTH112
                break
            kept, folder = folder, separator.end()
        text, position = text[:start] + text[kept:], start + 1
    return text
