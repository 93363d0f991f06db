"""Keeping a proxy from taking an agent's calls to the world, and its token with them."""

from collections.abc import Mapping

WORLD_HOSTS = ("127.0.0.1", "localhost")


def no_proxy_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that exempt the world's address from any proxy that the environment names."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        return {}
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    for host in WORLD_HOSTS:
        if exempt != "*" and host not in exempt.split(","):
            exempt = f"{exempt},{host}".lstrip(",")
    return {"no_proxy": exempt, "NO_PROXY": exempt}
