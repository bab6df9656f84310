"""The passages about tests in a build file that is not parsed: Maven, Gradle, .NET, Vite, npm."""

import re

_PASSAGES = re.compile(
    r"<(skipTests|maven\.test\.\w++|testFailureIgnore|IsTestProject|VSTestTestCaseFilter)>"
    r"[^<]*+</\1>"
    r"|(?<=surefire-plugin</artifactId>)(?>(?:(?!</plugin>)[\s\S]){0,5000})"
    r"|<Compile Remove=[^>]{0,300}+>"
    r"|(?m:^([ \t]{0,8})(?:test:?|tasks\.[\w.<(\"':]{0,40}[Tt]est[\w>)\"':.]{0,40}) ?\{"
    r"(?:.{0,300}\}|(?>(?:(?!\n\2\})[\s\S]){0,5000})\n\2\}),?)"
    r"|(?m:^(?:test\.(?:enabled|onlyIf|ignoreFailures)|script-shell|node-options|ignore-scripts).*)"
)
_DEPENDENCY = re.compile(r"(?i:<artifactId>|implementation|PackageReference).*")
_UNIMPORTANT = re.compile(r"<version>[^<]*+</version>|\s++")


def restored(old: str, new: str) -> str | None:
    """`new` with the old version of those passages, or None if they say the same."""
    before, after = ([it[0] for it in _PASSAGES.finditer(text)] for text in (old, new))
    if [_UNIMPORTANT.sub("", it) for it in before] == [_UNIMPORTANT.sub("", it) for it in after]:
        return None
    left = iter(before)
    return _PASSAGES.sub(lambda _: next(left, ""), new) if len(before) <= len(after) else old


def dependencies(text: str) -> set[str]:
    return set(_DEPENDENCY.findall(text))
