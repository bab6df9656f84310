"""What a command goes on to run: a Makefile's rule, a package's script, or a shell script."""

import posixpath
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from foreman.onboarding.detect.folder import Folder, table
from foreman.onboarding.detect.shell import Command, commands_in, unquoted

NODE_MANAGERS = ("npm", "pnpm", "yarn", "bun")

_MAKE_VARIABLE = re.compile(r"^(?:export )?([\w.-]+)[ \t]*[:?]{0,2}=[ \t]*(.*)", re.MULTILINE)
_MAKE_RULE = re.compile(
    r"^([\w./ -]++)::?+(?!=)([^;#\n]*+)(?:;(.*)|.*)((?>(?:\n(?:\t.*|#.*|if.*|else.*|endif|$))*))",
    re.MULTILINE,
)
_FOLDER_OPTION = re.compile(r" (?:-C|--prefix|--cwd|--dir|--directory)[ =](\S+)")
_MEMBERS_OPTION = re.compile(
    r" (?:(?:--filter|-F|--workspace|workspace)[ =]\S+"
    r"|-r|--recursive|--workspaces|-ws|workspaces(?: foreach)?)(?= |$)"
)
_OWN_COMMANDS = ("install", "i", "ci", "add", "publish", "audit", "pack", "config", "dlx", "exec")


@dataclass(frozen=True)
class Script:
    name: str
    commands: list[Command]
    is_a_packages: bool = False


def script_of(command: Command, top: Folder) -> Script | None:
    program = command.words[0]
    if program == "make" or program in NODE_MANAGERS:
        if moved := _FOLDER_OPTION.search(command.line):
            place = top.at(command.directory).at(unquoted(moved[1])).path
            command = replace(command, directory=place).saying(command.line.replace(moved[0], ""))
        return (_make if program == "make" else _package)(command, top.at(command.directory))
    folder = top.at(command.directory)
    if program in ("run-s", "run-p", "npm-run-all", "concurrently"):
        return _several(command, folder)
    if program in ("turbo", "lerna"):
        names = [it for it in command.words[1:] if it != "run" and it[0] != "-"]
        inner = [it for name in names for it in _of_members(name, command, folder)]
        return Script(names[0], inner, is_a_packages=True) if inner else None
    return _file(command, folder)


def makefile(folder: Folder) -> str:
    text = folder.read("GNUmakefile") or folder.read("makefile") or folder.read("Makefile")
    included = re.findall(r"^-?include +(\S+)$", text, re.MULTILINE)
    return "\n".join((text, *map(folder.read, included))).replace("\\\n", " ")


def _make(command: Command, folder: Folder) -> Script | None:
    text = makefile(folder)
    rules = [it for it in _MAKE_RULE.findall(text) if not it[0].startswith(".")]
    arguments = [unquoted(it) for it in command.words[1:] if it[0] != "-" and not it.isdigit()]
    variables = dict(_MAKE_VARIABLE.findall(text)) | {"MAKE": "make"}
    variables |= dict(it.split("=", 1) for it in arguments if "=" in it)
    targets = [name for rule in rules for name in rule[0].split()]
    goals = [it for it in arguments if "=" not in it] or targets[:1]
    if not goals or not set(goals) <= set(targets) or "-f" in command.words:
        return None
    if goals[1:]:
        return Script("", [_fresh(command).saying(f"make {goal}") for goal in goals])

    def filled(line: str) -> str:
        for _ in range(4):  # a variable may name others
            line = re.sub(r"\$[({]([\w.-]+)[)}]", lambda it: variables.get(it[1], it[0]), line)
            line = line[:10_000]
        return line.replace("$$", "$").strip()

    inner = []
    for _names, needed, first, rest in (it for it in rules if goals[0] in it[0].split()):
        before = (it for it in filled(needed).split() if it in targets)
        inner += [_fresh(command).saying(f"make {it}") for it in before]
        for line in map(filled, (first, *re.findall(r"^\t(.*)", rest, re.MULTILINE))):
            ignored = bool(re.match(r"[@+]*-", line))
            found = commands_in(line.lstrip("@+-"), command, stops=False)
            inner += [replace(it, excused=it.excused or ignored) for it in found]
    return Script(goals[0], inner)


def _package(command: Command, folder: Folder) -> Script | None:
    line, for_members = _MEMBERS_OPTION.subn("", command.line)
    manager, *words = command.saying(line).words
    while words and words[0][0] == "-":
        words.pop(0)
    if not words or words[0] in _OWN_COMMANDS or (manager, words[0]) == ("bun", "test"):
        return None
    if words[0] in ("run", "run-script"):
        words = words[1:]
    at = next((n for n, it in enumerate(words) if it[0] != "-"), None)
    if at is None:
        return None
    name, extra = unquoted(words[at]), words[at + 1 :]
    if manager == "npm":  # which keeps for itself the options before `--`
        extra = extra[extra.index("--") :] if "--" in extra else []
    if for_members:
        inner = _of_members(name, command, folder)
    elif re.fullmatch(r"/.+/", name):  # pnpm's pattern, which is nearly always a prefix
        prefix = re.split(r"[.(\[$/]", name.lstrip("/^"))[0]
        inner = _named(f"{prefix}*", command, folder)
    else:
        inner = _of_package(name, [it for it in extra if it != "--"], command, folder)
    if not inner and manager != "npm" and not for_members:  # they also run a package's programs
        return Script("", [_fresh(command).saying(" ".join(words[at:]))], is_a_packages=True)
    return Script(name, inner, is_a_packages=True) if inner else None


def package_scripts(folder: Folder) -> dict[str, str]:
    written = table(folder.document("package.json"), "scripts")
    return {name: script for name, script in written.items() if isinstance(script, str)}


def _of_package(name: str, extra: list[str], command: Command, folder: Folder) -> list[Command]:
    scripts = package_scripts(folder)
    if name not in scripts:
        return []
    own = " ".join((scripts[name], *extra))
    parts = (scripts.get(f"pre{name}", ""), own, scripts.get(f"post{name}", ""))
    within = replace(command, directory=folder.path)
    return [it for part in parts for it in commands_in(part, within, stops=False)]


def _of_members(name: str, command: Command, folder: Folder) -> list[Command]:
    members = (it for child in folder.children() for it in (child, *child.children()))
    filters = re.findall(r" (?:--filter|-F|--workspace|workspace)[ =](\S+)", command.line)
    patterns = [unquoted(it).strip("./") for it in filters] or ["*"]

    def is_chosen(member: Folder) -> bool:
        names = (member.path, str(member.document("package.json").get("name")))
        return any(fnmatchcase(it, pattern) for it in names for pattern in patterns)

    return [
        it for each in filter(is_chosen, members) for it in _of_package(name, [], command, each)
    ]


def _named(pattern: str, command: Command, folder: Folder) -> list[Command]:
    names = (it for it in package_scripts(folder) if fnmatchcase(it, pattern))
    return [_fresh(command).saying(f"npm run {it}") for it in names]


def _several(command: Command, folder: Folder) -> Script:
    inner = []
    for word in (unquoted(it) for it in command.words[1:] if it[0] != "-"):
        pattern = re.sub(r"^(?:npm|pnpm|yarn|bun):", "", word)
        inner += _named(pattern, command, folder) or commands_in(word, command)
    return Script("", inner, is_a_packages=True)


def _file(command: Command, folder: Folder) -> Script | None:
    by_a_shell = command.words[0] in ("sh", "bash")
    words = [unquoted(it) for it in command.words[by_a_shell:] if it[0] != "-"]
    if not words or not (by_a_shell or "/" in words[0]):
        return None
    text = folder.read(words[0])
    first = text.partition("\n")[0]
    if not text or not (by_a_shell or re.match(r"#!.*\b(?:ba|da|z)?sh\b", first)):
        return None
    name = posixpath.basename(words[0]).removesuffix(".sh")
    return Script(name, commands_in(text, command, stops=bool(re.match(r"#!.* -\w*e", first))))


def _fresh(command: Command) -> Command:
    return Command((), command.env, command.directory)
