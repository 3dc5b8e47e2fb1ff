"""Encrypted reasoning and thought signatures. Each carries all that is needed to check it, so no state is kept."""

import secrets

from stead.testing.tokens import digest


def seal(subject: str, account: str) -> str:
    claims = f"{subject}.{secrets.token_hex(4)}"
    return f"{claims}.{_hash(claims, account)}"


def subject_of(sealed: str, account: str) -> str | None:
    """What was sealed, or None if it was edited, or sealed for another account or by another provider."""
    claims, _, found = sealed.rpartition(".")
    if found != _hash(claims, account):
        return None
    return claims.rpartition(".")[0]


def _hash(claims: str, account: str) -> str:
    return digest(f"{claims}\n{account}".encode()).hex()[:16]
