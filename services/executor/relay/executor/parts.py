"""The executor's stores and clients, put together once."""

from relay.api.v1 import actions_pb2_grpc, credentials_pb2_grpc
from relay.executor import tables
from relay.executor.dispatch.dispatcher import Dispatcher
from relay.executor.dispatch.in_memory import InMemoryDispatcher
from relay.executor.files.asides import Asides
from relay.executor.files.leftovers import Leftovers
from relay.executor.files.scratch import ScratchFolders
from relay.executor.jobs.admission import Admission
from relay.executor.jobs.alarms import Alarms
from relay.executor.jobs.control import Control
from relay.executor.jobs.encodes import Encodes
from relay.executor.jobs.endings import Endings
from relay.executor.jobs.history import History
from relay.executor.jobs.long_loops import LongLoops
from relay.executor.jobs.outbox import Outbox
from relay.executor.jobs.slots import Slots
from relay.executor.jobs.store import JobStore
from relay.executor.jobs.unreadable import UnreadableJobs
from relay.executor.jobs.waking import Waker
from relay.executor.node.scratch_keeper import ScratchKeeper
from relay.executor.node.settings_store import Configuration
from relay.executor.outages.commands import CommandsOnShares
from relay.executor.outages.services import Services
from relay.executor.outages.shares import Shares
from relay.executor.records.changer import Changer
from relay.executor.running.remote import RemoteActions
from relay.shared import capacity
from relay.shared.credential_cache import CredentialCache
from relay.shared.ledger import Ledger
from relay.shared.service import Host


class Parts:
    def __init__(self, host: Host) -> None:
        self.config = host.config
        self.keys = host.keys
        self.database = host.database
        self.presence = host.presence(tables.executors)
        self.ledger = Ledger(host.database, tables.ledger, self.presence, host.keys)
        self.configuration = Configuration(host.database)
        self.asides = Asides(host.database, self.presence)
        self.leftovers = Leftovers(host.database)
        self.scratch_folders = ScratchFolders(str(host.config.scratch_folder))
        self.scratch_keeper = ScratchKeeper(host.database, self.scratch_folders)

        self.connectors = actions_pb2_grpc.ActionServiceStub(host.channel("connectors"))
        self.credential_service = credentials_pb2_grpc.CredentialServiceStub(host.channel("connectors"))
        self.credentials = CredentialCache(host)
        self.remote_actions = RemoteActions(self.connectors, host.loops, rebalance=host.separate)

        self.dispatcher = _dispatcher(host)
        self.history = History(host.keys)
        self.long_loops = LongLoops()
        self.waker = Waker(self.dispatcher)
        self.alarms = Alarms(host.database, self.waker)
        encodes = host.config.encodes or capacity.encodes_at_once(*capacity.usable())
        self.encodes = Encodes(self.waker, self.presence.id, encodes)
        self.slots = Slots(self.waker, self.encodes)
        self.services = Services(lambda: self.configuration.settings.job_cap)
        self.shares = Shares(host.database, self.slots, self.configuration)
        self.commands_on_shares = CommandsOnShares(self.dispatcher)
        self.collections = Changer(host.database, host.keys, self.waker)
        self.control = Control(self.waker, self.history)
        self.outbox = Outbox(host.database, self.presence, self.slots, self.connectors)
        self.admission = Admission(self.configuration, self.history, self.waker, self.slots)
        self.unreadable = UnreadableJobs(host.database, self.waker)
        self.endings = Endings(self.history, self.waker, self.slots, self.control, self.outbox, self.ledger)
        self.store = JobStore(
            self.presence,
            self.history,
            self.waker,
            self.slots,
            self.control,
            self.outbox,
            self.endings,
            self.admission.queue,
            self.unreadable,
        )


def _dispatcher(host: Host) -> Dispatcher:
    if not host.database.shared:
        return InMemoryDispatcher()
    from relay.executor.dispatch.pg_queuer import PgQueuerDispatcher
    from relay.shared.database.postgres import connection_info

    lease = host.config.lease_seconds
    return PgQueuerDispatcher(connection_info(host.config.database_url, lease), lease)
