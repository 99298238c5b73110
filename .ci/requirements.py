"""Print the requirements of the installed mklearn, one to a line: of one extra, or its own."""

import sys
from importlib.metadata import requires

for line in requires("mklearn") or []:
    requirement, _, marker = line.partition(";")
    if f'extra == "{sys.argv[1]}"' in marker if sys.argv[1:] else not marker:
        print(requirement)
