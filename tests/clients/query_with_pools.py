"""Queries a lake of three tasks with SQLAlchemy, pandas and asyncpg, each with its defaults. The argument is its address."""

import asyncio
import sys

import asyncpg
import pandas
import sqlalchemy

address = sys.argv[1].replace("://", "://anyone:reader@")

engine = sqlalchemy.create_engine(address)
frame = pandas.read_sql("SELECT agent, cost_usd FROM tasks ORDER BY cost_usd", engine)
assert list(frame.cost_usd) == [1.0, 2.0, 4.0], frame
inspector = sqlalchemy.inspect(engine)
assert "tasks" in inspector.get_table_names()
assert inspector.has_table("tasks") and not inspector.has_table("nothing")


async def main():
    async with asyncpg.create_pool(address, min_size=1, max_size=1) as pool:
        # A connection is reset each time that it goes back to the pool.
        for least, tasks in [(0.5, 3), (1.5, 2)]:
            assert await pool.fetchval("SELECT count(*) FROM tasks WHERE cost_usd > $1", least) == tasks


asyncio.run(main())
