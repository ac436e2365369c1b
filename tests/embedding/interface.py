"""Holds the public headers to all that interface.txt records of them.

    interface.py check INCLUDE_DIR CXX    fails if a recorded line is not true of the headers
    interface.py add INCLUDE_DIR CXX      the same, and then records what is new

A line is one fact: a function's type, a constant's type and value, a type's size, or a field's
type and offset. The headers are searched only for names; the C++ compiler supplies the facts, so
parameters' names and the way in which a type is spelled do not matter.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

RECORD = Path(__file__).with_name("interface.txt")

PROLOGUE = r"""
#include <cxxabi.h>
#include <iostream>
#include <typeinfo>
#include <weft/weft.h>
#define TYPE(x) abi::__cxa_demangle(typeid(x).name(), nullptr, nullptr, nullptr)
"""


def preprocessed(include_dir, compiler, *flags):
    command = [compiler, "-x", "c", "-E", "-P", f"-I{include_dir}", *flags, "-"]
    source = "#include <weft/weft.h>"
    return subprocess.check_output(command, input=source, text=True)


def field_names(body):
    """The name in each declarator: `a`, `*b`, `c[4]` or `(*d)(void *)`."""
    for declaration in filter(str.strip, body.split(";")):
        if pointer := re.search(r"\(\s*\*\s*(\w+)", declaration):
            yield pointer[1]
        else:
            yield from re.findall(r"(\w+)\s*(?:\[[^]]*\]\s*)*(?:,|$)", declaration.strip())


def constant(name):
    return f'"{name}: " << TYPE({name}) << " = " << {name}'


def declared_facts(text):
    """For each fact, a C++ expression that prints it."""
    for name in set(re.findall(r"\bWF_\w+", text)):
        yield constant(name)
    sized = set(re.findall(r"}\s*(wf_\w+)\s*;", text))
    for tagged, body, named in re.findall(r"struct\s*(wf_\w+)?\s*{([^{}]*)}\s*(wf_\w+)?", text):
        if struct := named or tagged:
            sized.add(struct)
            for field in field_names(body):
                yield (
                    f'"{struct}.{field}: " << TYPE(decltype({struct}::{field}))'
                    f' << " at " << offsetof({struct}, {field})'
                )
    opaque = set(re.findall(r"typedef struct (wf_\w+) \1;", text)) - sized
    for name in set(re.findall(r"\bwf_\w+", text)):
        if name in sized:
            yield f'"{name}: size " << sizeof({name}) << ", alignment " << alignof({name})'
        elif name in opaque:
            yield f'"{name}: opaque"'
        else:
            yield f'"{name}: " << TYPE({name})'


def macro_facts(definitions):
    """The macros of locations.h only stand for functions, which have their own lines."""
    for name, parameters in re.findall(r"#define (WF_\w+)(\()?", definitions):
        if parameters or name == "WF_API":
            yield f'"{name}: macro"'
        else:
            yield constant(name)


def describe(include_dir, compiler):
    facts = [
        *declared_facts(preprocessed(include_dir, compiler)),
        *macro_facts(preprocessed(include_dir, compiler, "-dM")),
    ]
    statements = "".join(f'std::cout << {fact} << "\\n";\n' for fact in facts)
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/describe"
        command = [compiler, "-x", "c++", f"-I{include_dir}", "-", "-o", program]
        source = f"{PROLOGUE}int main() {{\n{statements}}}\n"
        subprocess.run(command, input=source, text=True, check=True)
        printed = subprocess.check_output([program], text=True)
    # The compiler numbers unnamed types by their position among all the headers.
    return set(re.sub(r"\._anon_\d+", "unnamed enum", printed).splitlines())


def main(action, include_dir, compiler):
    current = describe(include_dir, compiler)
    recorded = set(RECORD.read_text().splitlines())
    by_name = {line.split(":")[0]: line for line in current}
    for line in sorted(recorded - current):
        print(f"promised  {line}\nbut found {by_name.get(line.split(':')[0], 'nothing')}")
    if recorded - current:
        return 1
    if action == "add":
        RECORD.write_text("".join(f"{line}\n" for line in sorted(current)))
    elif current - recorded:
        print("Not yet promised; ./dev exports adds them:", *sorted(current - recorded), sep="\n")
    return 0 if recorded or action == "add" else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
