"""Tell from a ticket's script that it needs a GPU, before it downloads weights that it could never use."""

import ast

from kit.engine import device_selection
from kit.model.workload import modules_of

SIMULATED = "The script needs a CUDA GPU and this machine has none, so its work is counted on a simulated one."


def is_lacking(source: str) -> bool:
    return uses_cuda(source) and device_selection.offered("auto") != "cuda"


def uses_cuda(source: str) -> bool:
    """Say whether a torch script puts something on a GPU without asking whether there is one."""
    nodes = list(ast.walk(ast.parse(source)))
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    has_torch = any(module.partition(".")[0] == "torch" for node in nodes for module in modules_of(node))
    return has_torch and not names & {"is_available", "device_count"} and any(map(_names_gpu, nodes))


def _names_gpu(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and node.value.partition(":")[0] == "cuda"
    if isinstance(node, ast.keyword):
        return node.arg == "device_map" and "cpu" not in ast.unparse(node.value)
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "cuda"
