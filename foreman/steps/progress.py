"""What the stages of one Dispatch pass on to each other."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace.workspace import Workspace
from foreman.model.dispatch import Attempt, Branch


@dataclass
class Progress:
    workspace: Workspace
    branch: Branch
    # Not yet on the Run Record if the Dispatch has none: an attempt opens with its first turn.
    attempt: Attempt
    # Whether an earlier Dispatch on this host left the Workspace, and any session in it.
    kept: bool
    # Set when the Task was begun on an older commit of this branch.
    moved_default: str | None = None
    # Whether the Workspace was made from a Checkpoint.
    restored: bool = False
    # The commit with the work that is yet to be put back in it.
    snapshot: str | None = None
    # The files that a merge left for the Worker to resolve.
    conflicts: tuple[str, ...] = ()
    # The secrets of the files that a filter has decrypted.
    decrypted: Collection[str] = ()
    # What the Worker made and did not hand off: what git ignores, and by-products.
    ignored: Sequence[str] = ()
    by_products: Sequence[str] = ()
    # Whether the push is to take the place of the commits on the branch, and not add to them.
    replaces_branch: bool = False
    # As it was when it was last asked, with its default branch fetched.
    remote: RemoteRefs | None = None
