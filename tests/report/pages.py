"""Reading a report as text, and in a browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

_PROBE = """
<iframe src="{page}" style="width: {width}px; height: 800px; border: 0"></iframe>
<script>
document.querySelector("iframe").onload = ({{ target: {{ contentWindow: view, contentDocument: page }} }}) => {{
  const seen = {{ answerHeight: page.querySelector("#top").offsetHeight }};
  page.querySelectorAll("details").forEach((each) => (each.open = true));
  seen.width = page.documentElement.scrollWidth;
  view.scrollTo(0, page.documentElement.scrollHeight / 2);
  seen.contentsTop = page.querySelector("nav").getBoundingClientRect().top;
  const table = page.querySelector("#ap_test table");
  for (const order of ["falling", "rising"]) {{
    table.rows[0].cells[2].click();
    seen[order] = [...table.querySelectorAll("tbody tr:not(.pinned)")].map((row) => parseFloat(row.cells[2].innerText));
  }}
  seen.firstRow = table.rows[1].cells[0].innerText;
  seen.meaning = table.rows[1].querySelector("abbr").title;
  document.body.textContent = JSON.stringify(seen);
}};
</script>
"""


def without_meanings(page):
    return re.sub(r"</?abbr[^>]*>", "", page)


def section(page, name):
    return re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0]


def commands_of(page, start='<pre id="commands">'):
    listings = "".join(re.findall(f"{start}.*?</pre>", page, re.DOTALL))
    return [html.unescape(command) for command in re.findall("<code>(.*?)</code>", listings)]


def chromium_command(folder):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--no-first-run", "--allow-file-access-from-files", f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return [browser, *flags]


def measured_in_chromium(path, width, folder):
    (probe := folder / "probe.html").write_text(_PROBE.format(page=path.as_uri(), width=width))
    shown = subprocess.run(
        [*chromium_command(folder), "--dump-dom", probe.as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(re.search("<body>(.*?)</body>", shown.stdout, re.DOTALL)[1])
