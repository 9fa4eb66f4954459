import subprocess
import sys
from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports within functions and under TYPE_CHECKING count too. `make lint` checks the order of the folders."""
    graph = grimp.build_graph("uqdet", cache_dir=None)
    # The package itself only names the public interface, which it imports on first use.
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"uqdet"}}
    assert "uqdet.core.errors" in imports["uqdet.core.files"]
    TopologicalSorter(imports).prepare()  # raises CycleError, which names the circle


def test_accuracy_without_intervals_loads_neither_scipys_parts_nor_matplotlib():
    code = """
import sys, uqdet
box = {"boxes": [[10, 10, 50, 50]], "labels": [1]}
uqdet.evaluate([box], [box | {"scores": [0.9]}], analyses=["accuracy"], intervals=False)
print(*{"scipy.special", "scipy.sparse", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split() == []
