"""The first start."""

from typing import NamedTuple

from sqlalchemy import select

from firedrill.runner.job import new_id
from firedrill.server.people.audit import record
from firedrill.server.people.tokens import issue, new_link
from firedrill.server.replica import Replica
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import environments, organizations, projects, users

FIRST_ADMIN = "admin@localhost"


class StartupSecrets(NamedTuple):
    """What is printed once, and stored only as hashes."""

    link: str | None = None
    token: str | None = None


def found(replica: Replica, *, link_for: str | None) -> StartupSecrets:
    with replica.database.transaction() as tx:
        tx.lock("founding")
        if tx.row(select(organizations)) is None:
            return _first_start(replica, tx)
        replica.signer.current(tx)  # a wrong passphrase is better found now than at the first seal
        user_id = link_for and tx.value(select(users.c.id).where(users.c.email == link_for.lower()))
        if link_for and user_id:
            record(tx, "server", "link.issued", link_for)
            return StartupSecrets(new_link(tx, user_id))
    return StartupSecrets()


def _first_start(replica: Replica, tx: DatabaseTransaction) -> StartupSecrets:
    admin_id = new_id("user")
    tx.insert(organizations, id=new_id("org"))
    tx.insert(projects, id="default")
    tx.insert(environments, project="default", id="default")
    tx.insert(users, id=admin_id, email=FIRST_ADMIN, admin=True, disabled=False)
    replica.signer.rotate(tx)
    record(tx, "server", "organization.created", FIRST_ADMIN)
    return StartupSecrets(new_link(tx, admin_id), issue(tx, "api", admin_id, days=None, name="First start")[1])
