"""Checks that the README and the pages of docs/ refer only to what exists.

    links.py SOURCE_DIR

A link must reach its file and its heading, a source file or folder that is named in code quotes
must be in the tree, and the README must link to every page.
"""

import functools
import os
import re
import sys
from pathlib import Path

SOURCE_NAME = re.compile(r"[a-z_.][\w./-]*(/|\.(c|h|def|py|sh|md))")
PLACEHOLDER = re.compile(r"[A-Z]{2}")  # as in `rt/NAME/`


def prose(page):
    """The page with its blocks of code blanked, and its lines where they were."""
    text = page.read_text()
    return re.sub(r"(?ms)^```.*?^```", lambda block: "\n" * block[0].count("\n"), text)


@functools.cache
def anchors(page):
    text = prose(page)
    headings = re.findall(r"(?m)^#+ (.*)", text)
    slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return slugs | set(re.findall(r'<a id="(\w+)">', text))


def tree_names(root):
    """Every way to name a file or a folder by the end of its path."""
    names = set()
    for folder, folders, files in os.walk(root):
        if Path(folder) == root:
            folders[:] = [name for name in folders if not name.startswith(("build", ".git"))]
        for entry in files + [f"{name}/" for name in folders]:
            parts = [*Path(folder).relative_to(root).parts, entry]
            names.update("/".join(parts[start:]) for start in range(len(parts)))
    return names


def links(line):
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", line))
    return [link for link in found if "://" not in link]


def is_generated(name, page):
    """By the build, or by an example on the page, as layer.h is by one that exports "layer"."""
    is_from_example = "/" not in name and f'"{Path(name).stem}"' in page.read_text()
    return name.startswith("build") or PLACEHOLDER.search(name) or is_from_example


def faults_of_page(page, names):
    for number, line in enumerate(prose(page).splitlines(), 1):
        for link in links(line):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists():
                yield f"{page}:{number}: there is no {file}"
            elif anchor and anchor not in anchors(target):
                yield f"{page}:{number}: {target.name} has no heading #{anchor}"
        for name in re.findall(r"`([^`]+)`", line):
            if SOURCE_NAME.fullmatch(name) and name not in names and not is_generated(name, page):
                yield f"{page}:{number}: there is no {name} in the sources"


def main(source_dir):
    root = Path(source_dir)
    readme, pages = root / "README.md", sorted(root.glob("docs/*.md"))
    names = tree_names(root)
    faults = [fault for page in [readme, *pages] for fault in faults_of_page(page, names)]
    listed = {link.partition("#")[0] for link in links(prose(readme))}
    for page in pages:
        if f"docs/{page.name}" not in listed:
            faults.append(f"{readme}: nothing links to docs/{page.name}")
    print(*faults, f"{len(pages)} pages, {len(faults)} faults", sep="\n")
    return 1 if faults or not pages else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
