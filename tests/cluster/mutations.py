"""Copies of Relay with one safeguard taken out, to show that the chaos run would notice."""

import shutil

from tests.cluster.manifests import ROOT

_PACKAGES = {"shared": ROOT / "shared/relay/shared", "executor": ROOT / "services/executor/relay/executor"}
# For each safeguard: the file, the text that is replaced, and its replacement.
MUTATIONS = {
    "owner-check": (
        "executor/jobs/store.py",
        '_THIS & (jobs.c.claim == bindparam("own_claim")) & (jobs.c.owner == bindparam("me"))',
        '_THIS & (jobs.c.claim + bindparam("own_claim") > 0) & (jobs.c.id != bindparam("me"))',
    ),
    "send-ledger": (
        "shared/ledger.py",
        "if insert_new(tx, self._sends, send.key._asdict() | mine):",
        "if upsert(tx, self._sends, send.key._asdict() | mine) is None:",
    ),
}


def without(safeguard, folder):
    """Writes the copy, and returns the variables that make a process import it."""
    file, old, new = MUTATIONS[safeguard]
    package = file.partition("/")[0]
    shutil.copytree(_PACKAGES[package], folder / "relay" / package)
    source = (folder / "relay" / file).read_text()
    assert source.count(old) == 1, f"{file} has changed, so the mutation must change with it"
    (folder / "relay" / file).write_text(source.replace(old, new))
    return {"PYTHONPATH": str(folder)}
