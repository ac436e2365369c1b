"""Checks the dumps in docs/walkthrough.md against the command's.

    walkthrough.py PAGE WEFT

Each line that the page shows must be a line of the real output, where `...` is any text. For a
command that names a processor, numbers are not compared: tuning and LLVM's version decide them.
"""

import re
import subprocess
import sys
from pathlib import Path


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page)


def pattern_of(line, numbers_matter):
    pattern = ".*".join(re.escape(part) for part in line.strip().split("..."))
    return pattern if numbers_matter else re.sub(r"\d+", r"\\d+", pattern)


def missing_lines(session, program, weft):
    command, *shown = session.splitlines()
    arguments = ["-" if word.endswith(".mlir") else word for word in command.split()[2:]]
    output = subprocess.check_output([weft, *arguments], input=program, text=True)
    printed = [line.strip() for line in output.splitlines()]
    for line in shown:
        pattern = pattern_of(line, numbers_matter="--arch" not in arguments)
        if not any(re.fullmatch(pattern, real) for real in printed):
            yield f"{command}\ndoes not print: {line}"


def main(page_path, weft):
    page = Path(page_path).read_text()
    (program,) = blocks(page, "mlir")
    sessions = blocks(page, "console")
    faults = [fault for session in sessions for fault in missing_lines(session, program, weft)]
    print(*faults, f"{len(sessions)} dumps, {len(faults)} faults", sep="\n")
    return 1 if faults or not sessions else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
