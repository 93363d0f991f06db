"""Names for operations that model providers accept."""

from collections.abc import Iterable
from hashlib import sha256

from firedrill.model.manifest import Manifest, Operation
from firedrill.model.names import OperationRef

MAX_LENGTH = 64


def safe_names(tools: Iterable[Manifest]) -> dict[str, tuple[OperationRef, Operation]]:
    """Name each operation once: by its alias if it has one, and otherwise like `shop_orders_get`."""
    operations = [(OperationRef(tool.id, operation.id), operation) for tool in tools for operation in tool.operations]
    names: dict[str, str] = {}
    taken: set[str] = set()
    for ref, operation in sorted(operations, key=lambda pair: pair[1].mcp is None):  # aliases choose first
        name = (operation.mcp.name if operation.mcp else str(ref)).replace(".", "_")
        if name in taken or len(name) > MAX_LENGTH:
            name = f"{name[: MAX_LENGTH - 9]}_{sha256(str(ref).encode()).hexdigest()[:8]}"
        names[str(ref)] = name
        taken.add(name)
    return {names[str(ref)]: (ref, operation) for ref, operation in operations}
