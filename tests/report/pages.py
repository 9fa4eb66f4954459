"""Reading a report as text."""

import html
import re


def without_meanings(page):
    return re.sub(r"</?abbr[^>]*>", "", page)


def section(page, name):
    return re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0]


def commands_of(page, start='<pre id="commands">'):
    listings = "".join(re.findall(f"{start}.*?</pre>", page, re.DOTALL))
    return [html.unescape(command) for command in re.findall("<code>(.*?)</code>", listings)]
