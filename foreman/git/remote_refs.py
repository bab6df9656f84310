"""What a remote holds, and which names are free there."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import PurePosixPath

from foreman.model.recipe.naming import STACK_BASE


@dataclass(frozen=True)
class RemoteRefs:
    """What the remote said just now: its default branch, its tags, and the branches asked for."""

    default_branch: str
    default_sha: str
    branches: Mapping[str, str]
    tags: Mapping[str, str] = field(default_factory=dict)
    # Names that are in use, and are not among `branches`.
    others: frozenset[str] = field(default=frozenset(), compare=False)

    def with_fork(self, fork: "RemoteRefs", ours: Collection[str]) -> "RemoteRefs":
        """The branches that the Foreman writes are the fork's, and all else is upstream's."""
        theirs = {name: sha for name, sha in self.branches.items() if name not in ours}
        own = {name: sha for name, sha in fork.branches.items() if name in ours}
        others = frozenset((*self.branches, *fork.branches, fork.default_branch))
        return replace(self, branches=theirs | own, others=others)

    def free_name(self, wanted: str, reserved: Iterable[str] = ()) -> str:
        """A name that nobody has taken. A branch `a/b` rules out a branch `a`, and each of `a` and
        `a-base` rules out the other, since a stack may need both."""
        in_use = (*self.branches, *self.others, self.default_branch, *reserved)
        known = [PurePosixPath(name.lower()) for name in in_use]
        taken = {str(prefix) for name in known for prefix in (name, *name.parents)}
        taken |= {f"{name}{STACK_BASE}" for name in known}
        taken |= {str(name).removesuffix(STACK_BASE) for name in known}
        names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
        return next(name for name in names if name.lower() not in taken)
