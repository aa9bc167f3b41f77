from sqlalchemy import func, select

from relay.api.v1 import collections_pb2 as api
from relay.api.v1 import collections_pb2_grpc
from relay.executor.records import store
from relay.executor.records.changer import Changer, when_settled
from relay.executor.tables import records
from relay.shared import jsontext
from relay.shared.collections import declared_collection
from relay.shared.database import Database, Tx
from relay.shared.encryption import Keyring
from relay.shared.errors import Invalid, NotFound
from relay.shared.hiding import HIDDEN
from relay.shared.rpc import Context, page_size

_PAGE_BYTES = 3 << 20


class CollectionServicer(collections_pb2_grpc.CollectionServiceServicer):
    def __init__(self, database: Database, keys: Keyring, changer: Changer) -> None:
        self._database = database
        self._keys = keys
        self._changer = changer

    async def ListCollections(
        self, request: api.ListCollectionsRequest, context: Context
    ) -> api.ListCollectionsResponse:
        def read(tx: Tx) -> list[api.Collection]:
            counted = tx.execute(select(records.c.collection, func.count()).group_by(records.c.collection))
            counts = {name: count for name, count in counted}  # noqa: C416 (a Result is no mapping)
            return [
                api.Collection(
                    name=name,
                    fields=[
                        api.CollectionField(name=field, **each.model_dump()) for field, each in fields.items()
                    ],
                    record_count=counts.get(name, 0),
                )
                for name, fields in store.all_collections(tx).items()
            ]

        return api.ListCollectionsResponse(collections=await self._database.read(read))

    async def SaveCollection(
        self, request: api.SaveCollectionRequest, context: Context
    ) -> api.SaveCollectionResponse:
        given = request.collection
        fields = {field.name: {"type": field.type, "unique": field.unique} for field in given.fields}
        if len(fields) < len(given.fields):
            raise Invalid("Two fields have the same name.")
        file = declared_collection({"format": 1, "collection": given.name, "fields": fields})
        await self._changer.save(file)
        return api.SaveCollectionResponse()

    async def DeleteCollection(
        self, request: api.DeleteCollectionRequest, context: Context
    ) -> api.DeleteCollectionResponse:
        await self._changer.delete(request.name)
        return api.DeleteCollectionResponse()

    async def ListRecords(self, request: api.ListRecordsRequest, context: Context) -> api.ListRecordsResponse:
        where, size = _object(request.where_json, "The filter"), page_size(request.page_size)

        def read(tx: Tx) -> api.ListRecordsResponse:
            collection = store.Collection(tx, self._keys, request.collection, writing=False)
            matches = collection.find(where, size + 1, after=jsontext.printable(request.page_token))
            page, room = api.ListRecordsResponse(), _PAGE_BYTES
            for row in collection.rows(matches[:size]):
                if (room := room - len(row.data)) < 0 and page.records:
                    break
                page.records.append(_record(row.id, collection.shown_values_of(row)))
            if len(page.records) < len(matches):
                page.next_page_token = matches[len(page.records) - 1].created
            return page

        return await when_settled(self._database.read, read)

    async def SaveRecord(self, request: api.SaveRecordRequest, context: Context) -> api.SaveRecordResponse:
        record_id, values = request.record.id, _object(request.record.values_json, "The record")

        def save(tx: Tx) -> api.Record:
            collection = store.Collection(tx, self._keys, request.collection, writing=True)
            try:
                shown = collection.get_shown(record_id)
            except NotFound:
                saved_id, _ = collection.create(record_id or None, values)
            else:
                saved_id = record_id
                collection.update(record_id, _changes(values, shown, collection.get(record_id)))
            return _record(saved_id, collection.get_shown(saved_id))

        return api.SaveRecordResponse(record=await when_settled(self._database.write, save))

    async def DeleteRecord(
        self, request: api.DeleteRecordRequest, context: Context
    ) -> api.DeleteRecordResponse:
        await when_settled(
            self._database.write,
            lambda tx: store.Collection(tx, self._keys, request.collection, writing=True).delete(request.id),
        )
        return api.DeleteRecordResponse()


def _object(text: str, what: str) -> store.Values:
    if not isinstance(value := jsontext.parse(text or "{}", what), dict):
        raise Invalid(f"{what} must be a JSON object of field names and values.")
    return value


def _changes(given: store.Values, shown: store.Values, true: store.Values) -> store.Values:
    """A form sends back what it was shown, and a value's hidden form must not replace the value."""
    changes = dict(given)
    for name in given.keys() & {name for name in shown if shown[name] != true[name]}:
        if given[name] == shown[name]:
            del changes[name]
        elif HIDDEN in jsontext.dumps(given[name]):
            raise Invalid(
                f"{HIDDEN} in {name} stands for a secret. Give the whole value, or leave it as it is."
            )
    return changes


def _record(record_id: str, values: store.Values) -> api.Record:
    return api.Record(id=record_id, values_json=jsontext.dumps(values))
