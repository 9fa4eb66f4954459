"""`uqdet stage`, with the package that lies beside this script. So an experiment in a temporary copy runs its code."""

import sys

from uqdet.cli.main import main

sys.argv.insert(1, "stage")
main()
