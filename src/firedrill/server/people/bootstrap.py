"""The first start creates the organization, its first project and its first admin."""

from typing import NamedTuple

from sqlalchemy import select

from firedrill.runner.job import new_id
from firedrill.server.people.tokens import issue, new_link
from firedrill.server.replica import Replica
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import audit, environments, organizations, projects, users

FIRST_ADMIN = "admin@localhost"


class StartupSecrets(NamedTuple):
    """Holds the credentials that are printed once, and stored only as hashes."""

    link: str | None = None
    token: str | None = None


def bootstrap(replica: Replica, *, link_for: str | None) -> StartupSecrets:
    """Set up an empty database. In one that is set up, issue the sign-in link that `--link-for` asks for."""
    with replica.database.transaction() as tx:
        tx.lock("founding")
        if tx.row(select(organizations)) is None:
            return _first_start(replica, tx)
        replica.signer.current(tx)  # a wrong passphrase is better found now than at the first seal
        if link_for and (user_id := tx.value(select(users.c.id).filter_by(email=link_for.lower()))):
            tx.insert(audit, actor="server", action="link.issued", subject=link_for)
            return StartupSecrets(new_link(tx, user_id))
    return StartupSecrets()


def _first_start(replica: Replica, tx: DatabaseTransaction) -> StartupSecrets:
    admin_id = new_id("user")
    tx.insert(organizations, id=new_id("org"))
    tx.insert(projects, id="default")
    tx.insert(environments, project="default", id="default")
    tx.insert(users, id=admin_id, email=FIRST_ADMIN, admin=True, disabled=False)
    replica.signer.rotate(tx)
    tx.insert(audit, actor="server", action="organization.created", subject=FIRST_ADMIN)
    return StartupSecrets(new_link(tx, admin_id), issue(tx, "api", admin_id, days=None, name="First start").token)
