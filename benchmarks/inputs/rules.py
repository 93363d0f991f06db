"""Python checks on the ledger, and on its twin that the agent never calls."""

from firedrill import WorldView


def one_row(world: WorldView) -> None:
    assert world.row("ledger.accounts", "a3").balance == 1
    assert len(world.rows("ledger.accounts", owner="Owner 3")) == 1


def never_overdrawn(world: WorldView) -> None:
    assert all(account.balance >= 0 for account in world.rows("bank1.accounts"))
