"""mistakes.py COMPILER FLAG...: each mistake in mistakes.cpp must get one short error, in plain words."""

import re
import subprocess
import sys
from pathlib import Path

source = Path(__file__).with_suffix(".cpp")
output = subprocess.run(
    [*sys.argv[1:], "-std=c++23", "-fsyntax-only", source], stderr=subprocess.PIPE, text=True
).stderr
errors = [line for line in output.splitlines() if " error: " in line]
expected = re.findall(r"// says: (.*)", source.read_text())
assert len(errors) == len(expected) > 0, output
for words in expected:
    error_count = sum(words in error for error in errors)
    assert error_count == expected.count(words), f"{error_count} errors say {words!r}:\n{output}"
# The instantiation backtrace of a field also lists the containers and models around it.
max_line_count = sum(50 if words.startswith("a field") else 20 for words in expected)
assert len(output.splitlines()) <= max_line_count, output
