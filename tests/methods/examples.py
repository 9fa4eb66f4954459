"""The method files that the docs show."""

import re

from tests.pipeline.study import REPOSITORY


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (REPOSITORY / "docs" / page).read_text())


def file_of(code):
    """The file that a block's first line names, if any."""
    found = re.match(r"# methods/(\w+\.py)\n", code)
    return found and found[1]


EXAMPLES = {
    name: code
    for page in ("own-method.md", "tutorials/student-t.md")
    for _, code in blocks(page)
    if (name := file_of(code))
}
