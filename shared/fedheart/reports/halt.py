"""Taking back a live page's word that its run is going. This needs no summary and no template."""

import re
from contextlib import suppress
from pathlib import Path

from fedheart.core.files import write_atomically

HALTED = "The run has halted, and can be resumed. Its status says why."

# As `run.html` marks them. Users' text is escaped, so it cannot hold a mark.
_WORDS = re.compile(r"<!--going-->.*?<!--/going-->", re.DOTALL)
_RELOADING = re.compile(r"<!--live-->.*?<!--/live-->", re.DOTALL)


def halt_page(path: Path) -> None:
    """A page that is not live, or cannot be written, stays as it is."""
    with suppress(OSError, UnicodeError):
        page, found = _WORDS.subn(HALTED, path.read_text(encoding="utf-8"))
        if found:
            write_atomically(path, _RELOADING.sub("", page))
