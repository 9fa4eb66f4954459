"""Small files that stand for huge things are refused or handled at once. Each runs under a cap on memory and time."""

import gzip
import subprocess
import sys
import tarfile
import textwrap

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")]

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 11))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 10)}]}}\n" for n in range(1, 11))
BOMBS = [f"{ALIASES}names: *a10", f"{MERGES}names: *a10", "names: &a [*a]", "names: " + "[" * 100_000]


def capped(folder, code):
    """What the code prints, with 1 GiB more than its imports took, files of 50 MB and 30 s of CPU."""
    start = """
        import os, resource, sys
        import pandas, pyarrow, scipy.special, uqdet
        from uqdet.cli.main import main

        used = int(open("/proc/self/statm").read().split()[5]) * os.sysconf("SC_PAGE_SIZE")
        for name, limit in {"DATA": used + 2**30, "FSIZE": 50 * 10**6, "CPU": 30}.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

        def command(*words):
            sys.argv, sys.stderr = ["uqdet", *words], sys.stdout
            try:
                main()
            except SystemExit as stop:
                assert stop.code == 2
    """
    script = textwrap.dedent(start) + textwrap.dedent(code)
    result = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


def test_yaml_that_expands_is_refused_wherever_it_is_read(tmp_path):
    for number, text in enumerate(BOMBS):
        (tmp_path / f"{number}.yaml").write_text(text)
    lines = capped(
        tmp_path,
        """
        from pathlib import Path

        for file in sorted(Path().glob("?.yaml")):
            command("inspect", str(file))
            command("evaluate", "--labels=l", "--predictions=p", "--out=o", f"--set=iou={file.read_text()}")
            Path("params.yaml").write_text(file.read_text())
            command("profile", "tiny")
            command("stage", "split")
            Path("params.yaml").unlink()
        """,
    )
    assert ["aliases" in line for line in lines] == [True] * 12 + [False] * 4
    assert all("levels deep" in line for line in lines[12:])


def test_archives_that_unpack_a_thousandfold_are_refused_unread(tmp_path):
    (member := tarfile.TarInfo("train/images/a.png")).size = 600 * 10**6
    zeros = gzip.compress(bytes(10**7)) * 60  # gzip's members are read as one stream
    (tmp_path / "set.tar.gz").write_bytes(gzip.compress(member.tobuf()) + zeros)
    (tmp_path / "idx").mkdir()
    for name, sizes in {"images-idx3": (600, 1000, 1000), "labels-idx1": (600,)}.items():
        header = bytes([0, 0, 8, len(sizes)]) + b"".join(size.to_bytes(4) for size in sizes)
        (tmp_path / f"idx/train-{name}-ubyte.gz").write_bytes(gzip.compress(header) + zeros)
    lines = capped(
        tmp_path,
        """
        from uqdet.pixels.data.classes import read_classes
        from uqdet.pixels.data.files import list_files

        for location in ("set.tar.gz", "idx"):
            try:
                read_classes(list_files([location]), None)
            except uqdet.UqdetError as error:
                print(error)
        """,
    )
    assert ["unpacks to 600 MB" in line for line in lines] == [True, True]
    assert not list(tmp_path.glob(".downloads/tars/*"))


def test_pdq_of_a_huge_image_is_that_of_the_same_scene_when_small(tmp_path):
    lines = capped(
        tmp_path,
        """
        import numpy as np
        from uqdet.metrics.matching import Boxes
        from uqdet.metrics.pdq import assign_by_quality

        for side in (20_000, 2_000):  # the small one is computed pixel by pixel
            box = Boxes(side * np.array([[0.2, 0.3, 0.8, 0.9]]), np.zeros(1, int))
            for share in (0.25, 0.03):
                covariance = (np.eye(4) + 0.5 * np.eye(4)[[1, 0, 3, 2]])[None] * (share * side) ** 2
                sizes = np.array([[side, side]])
                print(assign_by_quality(box, covariance, box, lambda rows, _: np.ones(len(rows)), sizes).spatial[0])
        """,
    )
    huge, small = list(map(float, lines[:2])), list(map(float, lines[2:]))
    assert min(small) > 0.01
    assert huge == pytest.approx(small, rel=0.003)
