from sqlalchemy import inspect, text


async def everything_stored(relay):
    """Every row of every table, as text."""

    def dump(tx):
        names = inspect(tx).get_table_names()
        return repr(
            [tuple(map(_shown, row)) for name in names for row in tx.execute(text(f'SELECT * FROM "{name}"'))]
        )

    return await relay.database.read(dump)


def _shown(value):
    return bytes(value) if isinstance(value, memoryview) else value
