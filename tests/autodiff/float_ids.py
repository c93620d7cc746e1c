"""float_ids.py COMPILER FLAG...: float_ids.cpp must give exactly one error, which says that ids must be integers."""

import subprocess
import sys
from pathlib import Path

command = [*sys.argv[1:], "-std=c++23", "-fsyntax-only", Path(__file__).with_suffix(".cpp")]
output = subprocess.run(command, stderr=subprocess.PIPE, text=True).stderr
errors = [line for line in output.splitlines() if " error: " in line]
assert len(errors) == 1 and "ids and class targets must be integers" in errors[0], output
