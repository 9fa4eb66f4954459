"""Rewrite the tables of docs/results.md from the results in this folder.

A line `<!-- table: NAME -->` in the page is followed by what the function NAME of a `*_tables.py` returns.
"""

import argparse
import re
import sys
from pathlib import Path

import detector_tables
import pixel_tables
from figures import FOLDER

PAGE = FOLDER.with_suffix(".md")


def updated(page: str) -> str:
    def table(marker: re.Match[str]) -> str:
        name, *arguments = marker[2].split()
        return marker[1] + (vars(pixel_tables) | vars(detector_tables))[name](*arguments)

    return re.sub(r"(<!-- table: (.+?) -->\n)(?:\|.*\n)*", table, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--collect", nargs=2, metavar=("NAME", "STUDY"), help="first take a detection study's results")
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if the page is out of date")
    options = parser.parse_args()
    if options.collect:
        detector_tables.collect(options.collect[0], Path(options.collect[1]))
    page = PAGE.read_text(encoding="utf-8")
    if not options.check:
        PAGE.write_text(updated(page), encoding="utf-8")
    elif updated(page) != page:
        sys.exit(f"{PAGE.name} is out of date. Run `python docs/results/update.py`.")


if __name__ == "__main__":
    main()
