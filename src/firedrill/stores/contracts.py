"""Presents stores to checks as Tools that have tables and no operations."""

from firedrill.model.manifest import Manifest, Namespace
from firedrill.model.places import Declared, Place
from firedrill.model.scenario import Store
from firedrill.tools.behavior import Behavior, Handlers, ToolCode
from firedrill.tools.catalog import Catalog, LoadedTool, Origin, PinnedTool
from firedrill.tools.contract import Contract


class _NoProgram:
    """Stands where a Tool has its code."""

    def manifest(self) -> None:
        return None

    def handlers(self) -> Handlers:
        return Handlers([], [], [], [])

    def instantiate(self, world: object) -> Behavior:
        raise AssertionError("a store has no operation to run")


def contract_of(store: Store) -> Contract:
    tables = [Namespace(name, schema) for name, schema in store.schemas.items()]
    return Contract(Manifest(1, store.name, "1.0.0", "*", [], [], tables), _NoProgram())


def catalog_with(catalog: Catalog, stores: list[Store], at: Place) -> Catalog:
    """Return the catalog that validates the checks of a drill with these stores."""
    extended = Catalog()
    extended.found = dict(catalog.found)
    if not catalog.is_whole:
        extended.add_unreadable()
    for contract in map(contract_of, stores):
        pinned = PinnedTool(contract.manifest, ToolCode("python", "", None, {}))
        extended.found[contract.id] = Declared(LoadedTool(pinned, contract, Origin("repository")), at)
    return extended
