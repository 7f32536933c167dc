import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pipeline


def test_imports_point_one_way():
    """Only those at the top of a file count: `detect` calls on `train` when it needs torch."""
    root, uses = Path(pipeline.__file__).parent, defaultdict(set)
    for file in root.rglob("*.py"):
        part = file.relative_to(root).with_suffix("").parts[0]
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ImportFrom) and file.name != "on_torch.py":
                for name in node.names:
                    package, used, *_ = f"{node.module}.{name.name}".split(".")
                    assert package != "flows" or part == "cli", file
                    if package == "pipeline" and used != part:
                        uses[part].add(used)
    order = list(TopologicalSorter(uses).static_order())
    assert order.index("geometry") < order.index("analysis") < order.index("mission")
