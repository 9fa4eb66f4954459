"""`uqdet compare`."""

from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import FORCE
from uqdet.core.collector import collector_paused


def compare(
    revisions: Annotated[
        list[str],
        typer.Argument(help="Git revisions, DVC experiments, `workspace`, or folders of `evaluate`."),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the page and differences.csv.")],
    experiments: Annotated[
        bool, typer.Option("--experiments", help="Add every experiment that was run from the first revision.")
    ] = False,
    variant: Annotated[list[str] | None, typer.Option(help="Only this variant or group. Repeatable.")] = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="This metric, in place of the main ones. Repeatable.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="A folder or zip of the images, for crops. A study finds its own.")
    ] = None,
    md: Annotated[bool, typer.Option("--md", help="Print a Markdown table, for a pull request.")] = False,
    paper: Annotated[
        bool, typer.Option("--paper", help="Also write a LaTeX table and figures at a column's width.")
    ] = False,
    fail_if_worse: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC", help="Exit with 1 if a variant is worse than in the first. Repeatable."),
    ] = None,
    force: Annotated[bool, FORCE] = False,
) -> None:
    """Say what got better and worse since the first revision, from the cached predictions."""
    with collector_paused():
        from uqdet.api.compare import run
        from uqdet.api.compare.gate import judge
        from uqdet.report.compare import words

    outcome = run.compare(
        revisions,
        out,
        experiments=experiments,
        variants=variant or (),
        metrics=metric or (),
        fail_if_worse=fail_if_worse or (),
        images=images,
        paper=paper,
        force=force,
    )
    comparison = outcome.comparison
    for line in words.markdown(comparison) if md else words.lines(comparison):
        print(line)
    if len(comparison.sides) > 1 and not md:
        print(f"The page: {out / 'index.html'}")
    if paper and not md:
        print(f"For a paper: {out / 'paper'}")
    verdicts = [each for name, gated in outcome.gates.items() for each in judge(name, *gated, comparison)]
    for _, line in verdicts:
        print("\n" + "\n- ".join(map(words.escaped, line.splitlines())) if md else line)
    if any(worse for worse, _ in verdicts):
        raise typer.Exit(1)
