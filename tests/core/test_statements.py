from sqlalchemy import Boolean, Column, MetaData, Table, Text, select

from relay.shared.database import insert_new, upsert

notes = Table(
    "notes",
    MetaData(),
    Column("id", Text, primary_key=True),
    Column("text", Text),
    Column("seen", Boolean, nullable=False, default=False),
)


async def test_inserts_and_upserts_mean_the_same_on_both_databases(relay):
    def write(tx):
        notes.create(tx)
        inserted = [insert_new(tx, notes, {"id": "a", "text": text}) for text in ("100%", "second")]
        insert_new(tx, notes, {"id": "b", "seen": True})
        upsert(tx, notes, [{"id": "b", "text": "changed"}, {"id": "c", "text": "new"}])
        return inserted, tx.execute(select(notes).order_by(notes.c.id)).all()

    inserted, rows = await relay.database.write(write)
    assert inserted == [True, False]
    assert rows == [("a", "100%", False), ("b", "changed", True), ("c", "new", False)]
