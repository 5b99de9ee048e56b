import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import lsc_rllib

ROOT = Path(lsc_rllib.__file__).parent
LAYERS = [
    *(
        "compiled",
        "threads",
        "files",
        "options",
        "plain",
        "migrations",
        "settings",
        "envs",
        "structure",
        "networks",
        "learning",
    ),
    *("team", "export", "catalog", "plugin", "report", "study", "cli", "__init__", "__main__"),
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_only_the_plugin_imports_ray(layer):
    files = [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/*.py")]
    assert files
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package, *inner = getattr(node, "module", node.names[0].name).split(".")
            assert package != "ray" or layer == "plugin"
            assert package != "lsc_rllib" or LAYERS.index(inner[0]) <= LAYERS.index(layer)


def test_no_import_is_part_of_a_cycle():
    def imports(file):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))

    names = {
        ".".join(f.relative_to(ROOT.parent).with_suffix("").parts): f for f in ROOT.rglob("*.py")
    }
    graph = {name: names.keys() & imports(file) for name, file in names.items()}
    assert len([*TopologicalSorter(graph).static_order()]) == len(names)
