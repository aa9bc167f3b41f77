"""Real removable and network file systems, mounted through FUSE, with servers of their own on loopback.

Each is a context manager that leaves nothing behind: `with Exfat() as card, Samba() as nas, Sshfs() as far`.
Entering one raises `Unavailable` where this machine cannot mount it.
"""

from tests.harness.volumes.mounts import Exfat, Local, Samba, Sshfs
from tests.harness.volumes.programs import Unavailable
from tests.harness.volumes.servers import OpenSsh, Smbd
from tests.harness.volumes.tripwire import Tripwire

__all__ = ["Exfat", "Local", "OpenSsh", "Samba", "Smbd", "Sshfs", "Tripwire", "Unavailable"]
