"""Opening a pull request at most once."""

from foreman.forges import wording
from foreman.forges.errors import Refused
from foreman.forges.protocol import Forge
from foreman.model.forge import PullRequest


def open_once(
    forge: Forge, head: str, base: str, title: str, text: str, *, draft: bool = True
) -> PullRequest:
    """The branch's open pull request, whoever opened it, or else a new one. `text` is inert."""
    if found := forge.find(head):
        return found
    try:
        return forge.open(head, base, wording.title(title), wording.description(text), draft=draft)
    except Refused:
        # A request that timed out a moment ago may have got there first.
        if found := forge.find(head):
            return found
        raise
