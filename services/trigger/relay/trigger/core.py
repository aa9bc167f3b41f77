"""What all kinds of trigger share."""

from relay.shared.credential_cache import CredentialCache
from relay.shared.service import Host
from relay.trigger.arming.states import TriggerStates
from relay.trigger.arming.supervisor import Supervisor
from relay.trigger.intake import Intake


class Core:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.intake = Intake(host)
        self.credentials = CredentialCache(host)
        self.supervisor = Supervisor(host, self.intake)
        self.states = TriggerStates(host.config, self.intake, self.supervisor)

    def start(self) -> None:
        self.intake.start()
        self.credentials.start()
        self.supervisor.start()
