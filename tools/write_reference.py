"""Writes docs/reference.md from the public headers. It needs no build.

    write_reference.py            rewrites the page
    write_reference.py --check    fails if the page is not what the headers give

A comment at the start of a line describes the declarations below it, up to the next such comment
or blank line. A name belongs to the first declaration that has it, in the order of inclusion.
"""

import argparse
import itertools
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADERS = ROOT / "include/weft"
PAGE = ROOT / "docs/reference.md"
COMMENT = r"/\*.*?\*/"
EXPORT_MARK = "WF_API "

PREAMBLE = """\
# API reference

All that `<weft/weft.h>` declares, header by header, with an [index](#index) of every name.
`./dev reference` writes this page from the headers, so make changes there."""


@dataclass
class Entry:
    comment: str
    code: str


def includes(header: str) -> list[str]:
    return re.findall(r'#include "weft/(.*)"', (HEADERS / header).read_text())


def in_order_of_inclusion(header: str, ordered: list[str]) -> list[str]:
    for included in includes(header):
        if included not in ordered:
            in_order_of_inclusion(included, ordered).append(included)
    return ordered


def as_a_c_user_sees_it(source: str) -> str:
    source = re.sub(r"(?ms)^#ifdef __cplusplus\n.*?^#else\n", "", source)
    source = re.sub(r"(?m)^#(ifndef|endif|include|define WEFT_\w+_H).*\n", "", source)
    # The macros of locations.h only stand for the functions of the same names.
    source = re.sub(r"(?m)^(/\*.*\*/\n)?(#define wf_(.*\\\n)*.*\n)+", "", source)
    return re.sub(r"\s+__attribute__\(\(format\(.*?\)\)\)", "", source)


def entries(header: str) -> Iterator[Entry]:
    source = as_a_c_user_sees_it((HEADERS / header).read_text())
    for piece in re.split(r"\n\n+|\n(?=/\*)", source.strip()):
        comment = re.match(COMMENT, piece, re.DOTALL)
        end = comment.end() if comment else 0
        yield Entry(comment=piece[:end], code=piece[end:].strip())


def escaped(prose: str) -> str:
    """Markdown that shows the text as it is, but for its `code quotes`."""
    special = r"`[^`]*`|[*<\[|]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"
    return re.sub(special, lambda found: found[0] if len(found[0]) > 1 else "\\" + found[0], prose)


def comment_blocks(comment: str) -> Iterator[str]:
    """Indented lines are tables, and keep their layout."""
    lines = re.sub(r"(?m)^ \* ?", "", comment[2:-2].strip()).splitlines()
    for is_table, run in itertools.groupby(lines, lambda line: line.startswith(" ")):
        text = "\n".join(run)
        yield f"```text\n{textwrap.dedent(text)}\n```" if is_table else escaped(text.strip())


def code_block(code: str) -> str:
    """Marked `h`, because the tests run the blocks that are marked `c`."""
    code = re.sub(rf"(?m)^{EXPORT_MARK}|^ {{{len(EXPORT_MARK)}}}(?= {{4}})", "", code)
    return f"```h\n{code}\n```"


def public_names(code: str) -> set[str]:
    return set(re.findall(r"\b(?:wf|WF)_\w+", re.sub(COMMENT, "", code, flags=re.DOTALL)))


def header_blocks(header: str, anchors: dict[str, str]) -> Iterator[str]:
    """Adds the names that the header declares to `anchors`."""
    yield f"## {header}"
    for position, entry in enumerate(entries(header)):
        if section := re.fullmatch(r"/\* -+ (.*?) -+ \*/", entry.comment):
            yield f"### {section[1]}"
            continue
        if declared := sorted(public_names(entry.code) - anchors.keys()):
            anchors.update(dict.fromkeys(declared, declared[-1]))
            yield f'<a id="{declared[-1]}"></a>'
        if entry.code:
            yield code_block(entry.code)
        elif position > 0:
            yield "---"  # or the comment would seem to describe the code above it
        yield from comment_blocks(entry.comment)


def index_blocks(anchors: dict[str, str]) -> Iterator[str]:
    yield "## Index"
    names = sorted(anchors, key=lambda name: (name.lower(), name))
    for letter, group in itertools.groupby(names, lambda name: name[len("wf_")].upper()):
        yield f"**{letter}**\n" + ",\n".join(f"[`{name}`](#{anchors[name]})" for name in group)


def page_text() -> str:
    public = includes("weft.h")
    headers = [header for header in in_order_of_inclusion("weft.h", []) if header in public]
    contents = ",\n".join(f"[{header}](#{header.replace('.', '')})" for header in sorted(headers))
    anchors: dict[str, str] = {}
    blocks = [PREAMBLE, contents]
    for header in headers:
        blocks += header_blocks(header, anchors)
    blocks += index_blocks(anchors)
    return "\n\n".join(blocks) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description="Writes the API reference from the headers.")
    parser.add_argument("--check", action="store_true", help="only compare")
    if not parser.parse_args().check:
        PAGE.write_text(page_text())
    elif PAGE.read_text() != page_text():
        print("docs/reference.md is not what the headers give: run ./dev reference")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
