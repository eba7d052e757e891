"""Writes a man page or a shell's completions: generate.py OUTPUT BERTH CONFIGURATION_MD

OUTPUT's name says which. All comes from berth's own help and from docs/configuration.md, and a line
of help that is not understood fails the build.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

COMMAND = re.compile(r"  ([a-z][a-z0-9-]*(?: [a-z][a-z0-9-]*)?) +([A-Z].*)")
OPTION = re.compile(r"  (?:-(\w), |    )--(\S+) (\S*) +(.*)")


@dataclass
class Option:
    letter: str | None
    name: str
    value: str
    help: str

    @property
    def flags(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]

    @property
    def takes_path(self) -> bool:
        return bool(re.search("FILE|DIR|SRC", self.value))


@dataclass
class Command:
    group: str
    name: str
    summary: str
    usage: str
    details: str
    options: list[Option]


def ask(berth: str, *words: str) -> str:
    return subprocess.run([berth, *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def fields(pattern: re.Pattern[str], line: str) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(line)):
        sys.exit(f"generate.py: this line of berth's help has an unknown form: {line}")
    return match.groups()


def read_commands(berth: str) -> list[Command]:
    commands = []
    for paragraph in ask(berth, "--help").split("\n\n")[2:]:
        title, *lines = paragraph.splitlines()
        for line in lines if title.endswith(":") else []:
            name, summary = fields(COMMAND, line)
            text, _, listed = ask(berth, *name.split(), "--help").partition("\nOptions:\n")
            usage, _, *details = text.strip().split("\n\n")
            options = [Option(*fields(OPTION, each)) for each in listed.splitlines()]
            usage = usage.removeprefix("usage: ")
            commands.append(
                Command(title[:-1], name, summary, usage, "\n\n".join(details), options)
            )
    return commands


def next_words(commands: list[Command]) -> dict[str, dict[str, str]]:
    """For "" and for each first word of two, the words that may follow, with their summaries."""
    words: dict[str, dict[str, str]] = {"": {}}
    for command in commands:
        first, _, second = command.name.partition(" ")
        if second:
            words.setdefault(first, {})[second] = command.summary
        words[""][first] = ", ".join(words[first]) if second else command.summary
    return words


def roff(text: str) -> str:
    """One line of Markdown: code is bold, and a link is its text."""
    text = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", text.replace("\\|", "|"))
    for plain, escaped in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("~", r"\(ti")):
        text = text.replace(plain, escaped)
    text = re.sub(r"`([^`]+)`", r"\\fB\1\\fR", text)
    return r"\&" + re.sub(r"[^ -~]", lambda match: rf"\[u{ord(match[0]):04X}]", text)


def roff_text(text: str) -> list[str]:
    """Indented lines are kept as they are."""
    lines = []
    for line in text.splitlines():
        if line.startswith(" "):
            lines += [".EX", roff(line), ".EE"]
        else:
            lines.append(roff(line) if line else ".PP")
    return lines


def roff_list(items: dict[str, str]) -> list[str]:
    return [line for term, text in items.items() for line in (".TP", roff(term), roff(text))]


def roff_head(name: str, section: int, summary: str) -> list[str]:
    title = f'.TH {name.upper()} {section} "" berth'
    return [title, ".nh", ".ad l", ".SH NAME", rf"{name} \- {summary}"]


ENVIRONMENT = {
    "`BERTH_URL`, `BERTH_TOKEN`": "The server to use, and the token for it.",
    "`BERTH_HOME`": "The folder that holds all state. Without `BERTH_URL`, berth uses the server "
    "of that home. For root it is /var/lib/berth if the service is installed; otherwise it is "
    "$XDG_DATA_HOME/berth or ~/.local/share/berth.",
    "`BERTH_PROJECT`": "The project in which the operator acts.",
}


def command_page(commands: list[Command]) -> list[str]:
    lines = roff_head("berth", 1, "run tasks in microVMs of their own")
    lines += [".SH SYNOPSIS", roff("`berth` COMMAND [OPTIONS] [ARGUMENTS]"), ".SH DESCRIPTION"]
    lines += roff_text(
        "Run `berth setup` once, and then for example `berth run -- uname -a`.\n"
        "A name or a short id stands for a sandbox's id."
    )
    group = ""
    for command in commands:
        if command.group != group:
            group = command.group
            lines.append(f".SH {group.upper()}")
        lines += [f".SS {roff(command.usage)}", roff(f"{command.summary}.")]
        if command.details:
            lines += [".PP", *roff_text(command.details)]
        lines += roff_list({f"`{', '.join(o.flags)}` {o.value}": o.help for o in command.options})
    lines += [".SH ENVIRONMENT", *roff_list(ENVIRONMENT)]
    return [*lines, ".SH SEE ALSO", roff("`berth.conf`(5), and the manual in /usr/share/doc/berth")]


def settings_page(configuration: str, serve: Command) -> list[str]:
    """A key that the table of settings lacks gets the help of its flag."""
    lines = roff_head("berth.conf", 5, "settings of the berth server")
    lines += [".SH SYNOPSIS", roff("`/etc/berth/berth.conf` for the service"), ".br"]
    lines += [roff("`$BERTH_HOME/berth.conf` for any other server"), ".SH DESCRIPTION"]
    section = configuration.split("\n## Settings\n")[1].split("\n## ")[0]
    for paragraph in section.strip().split("\n\n"):
        rows = paragraph.splitlines()
        if paragraph.startswith("```"):
            lines += [".PP", ".RS", ".EX", *map(roff, rows[1:-1]), ".EE", ".RE"]
        elif paragraph.startswith("|"):
            unlisted = {f"`{option.name}`": option.help for option in serve.options}
            for row in rows[2:]:
                key, default, meaning = (cell.strip() for cell in re.split(r"(?<!\\)\|", row)[1:-1])
                lines += roff_list({f"{key} (default: {default})" if default else key: meaning})
                unlisted = {name: text for name, text in unlisted.items() if name not in key}
            lines += roff_list(unlisted)
        else:
            lines += [".PP", roff(" ".join(rows))]
    return [*lines, ".SH SEE ALSO", roff("`berth`(1)")]


def quote(text: str) -> str:
    """Good in all three shells, for text with no backslash before a quote or another backslash."""
    return "'" + text.replace("'", "'\\''") + "'"


BASH = """_berth() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local before="${COMP_WORDS[*]:1:COMP_CWORD-1} " commands='' flags='' valued=''

    COMPREPLY=()
    [[ $before != *' -- '* ]] || return 0
    case $before in
%s
    esac
    if [[ $commands ]]; then
        compopt +o default 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$current")
    elif [[ $current == -* && " $valued " != *" $previous "* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$flags --help" -- "$current")
    fi
}
complete -o default -F _berth berth"""


def bash(commands: list[Command]) -> list[str]:
    cases = [
        f"    '{first} ') commands='{' '.join(words)}' ;;"
        for first, words in next_words(commands).items()
    ]
    for command in commands:
        flags = " ".join(f"--{option.name}" for option in command.options)
        valued = " ".join(flag for o in command.options if o.value for flag in o.flags)
        cases.append(f"    '{command.name} '*) flags='{flags}' valued='{valued}' ;;")
    return [BASH % "\n".join(cases)]


def zsh_options(option: Option) -> list[str]:
    text = re.sub(r"([][:])", r"\\\1", option.help)
    value = option.value.replace(":", r"\:")
    argument = f":{value}:{'_files' if option.takes_path else ' '}" if value else ""
    return [quote(f"*{flag}[{text}]{argument}") for flag in option.flags]


def zsh(commands: list[Command]) -> list[str]:
    lines = ["#compdef berth", "local -a choices", 'case "${words[2,CURRENT-1]} " in']
    for first, words in next_words(commands).items():
        choices = " ".join(quote(f"{word}:{summary}") for word, summary in words.items())
        lines.append(f"'{first} ') choices=({choices}); _describe command choices ;;")
    for command in commands:
        count = len(command.name.split())
        options = " ".join(spec for option in command.options for spec in zsh_options(option))
        lines.append(f"'{command.name} '*) shift {count} words; ((CURRENT -= {count}))")
        lines.append(f"    _arguments -s -S {options} '--help[explain]' '*:argument:_files' ;;")
    return [*lines, "esac"]


FISH = """function __berth_follows --argument-names pattern
    set --local words (commandline -opc)
    set --erase words[1]
    not contains -- -- $words; and string match --quiet -- $pattern "$words "
end"""


def fish(commands: list[Command]) -> list[str]:
    lines = [FISH]
    for first, words in next_words(commands).items():
        start = f"complete -c berth -n \"__berth_follows '{first} '\""
        lines += [f"{start} -f -a {word} -d {quote(summary)}" for word, summary in words.items()]
    for command in commands:
        start = f"complete -c berth -n \"__berth_follows '{command.name} *'\""
        for option in [*command.options, Option(None, "help", "", "explain")]:
            letter = f" -s {option.letter}" if option.letter else ""
            value = " -r" if option.takes_path else " -x" if option.value else ""
            lines.append(f"{start}{letter} -l {option.name}{value} -d {quote(option.help)}")
    return lines


def main(output: Path, berth: Path, configuration: Path) -> None:
    commands = read_commands(str(berth.absolute()))
    if output.name == "berth.conf.5":
        serve = next(command for command in commands if command.name == "serve")
        lines = settings_page(configuration.read_text(encoding="utf-8"), serve)
    else:
        writers = {"berth.1": command_page, "berth": bash, "_berth": zsh, "berth.fish": fish}
        lines = writers[output.name](commands)
    output.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
