"""Print every benchmark's tables, or those of the named ones, as Markdown."""

import argparse
import pkgutil
import subprocess
import sys
from pathlib import Path

HELPERS = ("__main__", "harness", "clustering_cases")
NAMES = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name not in HELPERS
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--data", help="folder of real scans; see docs/models.md")
arguments = parser.parse_args()
data = ["--data", arguments.data] if arguments.data else []
# One process each, so that first calls are first and no benchmark inherits another's memory.
statuses = [
    subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *data])
    for name in arguments.names or NAMES
]
sys.exit(any(statuses))
