"""check_docs.py DIRECTORY: checks that includes follow docs/design.md, and writes the docs' C++ there to compile."""

import re
import sys
from pathlib import Path


def check_folder_order() -> None:
    order = re.findall(r"^\| `(\w+)/`", Path("docs/design.md").read_text(), re.MULTILINE)
    for header in Path("include/vrnn").glob("*/*.hpp"):
        for folder in re.findall(r'#include "vrnn/(\w+)/', header.read_text()):
            if order.index(folder) > order.index(header.parent.name):
                sys.exit(f"{header} includes from {folder}/, which comes later in docs/design.md")


def program(blocks: list[str]) -> str:
    """A page's blocks that define something stand alone. The others, in order, make up one function."""
    definitions = [block for block in blocks if block.startswith(("#include", "struct", "template", "///"))]
    statements = [block for block in blocks if block not in definitions]
    start = "#include <vrnn/vrnn.hpp>\nusing namespace vrnn;\n"
    return start + "".join(definitions) + "void page() {\n" + "".join(statements) + "}\n"


check_folder_order()
directory = Path(sys.argv[1])
directory.mkdir(parents=True, exist_ok=True)
for page in [Path("README.md"), *Path("docs").glob("*.md")]:
    if found := re.findall(r"```cpp\n(.*?)```", page.read_text(), re.DOTALL):
        (directory / f"{page.stem}.cpp").write_text(program(found))
