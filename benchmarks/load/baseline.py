"""The baseline: epsilon-greedy as it is usually built, with an ORM session and a transaction per request."""

import os
import random

import sqlalchemy as sa
from fastapi import FastAPI
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from benchmarks.load import floor


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True)


class Arm(Base):
    __tablename__ = "arms"
    n: Mapped[int] = mapped_column(default=0)
    q: Mapped[float] = mapped_column(default=0.0)


class Decision(Base):
    __tablename__ = "decisions"
    arm: Mapped[int]
    reward: Mapped[float | None]


engine = sa.create_engine(os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:"))
if engine.name == "sqlite":

    @sa.event.listens_for(engine, "connect")
    def sync_every_commit(connection, _):
        connection.isolation_level = None
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA busy_timeout=30000"
        )

    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))

Base.metadata.create_all(engine)
with Session(engine) as setup, setup.begin():
    setup.add_all(Arm() for _ in range(10))

app = FastAPI()


@app.post("/experiments/{id}/select")
def select(id: str, body: floor.Select) -> floor.Decision:
    with Session(engine) as session, session.begin():
        arms = session.scalars(sa.select(Arm)).all()
        arm = random.choice(arms) if random.random() < 0.1 else max(arms, key=lambda arm: arm.q)
        session.add(decision := Decision(arm=arm.id))
        session.flush()
        return floor.Decision(decision_id=str(decision.id), arm=f"{id}/{arm.id}")


@app.post("/experiments/{id}/reward")
def reward(id: str, body: floor.Reward) -> floor.Receipt:
    with Session(engine) as session, session.begin():
        decision = session.get(Decision, int(body.decision_id), with_for_update=True)
        if not (duplicate := decision.reward is not None):
            decision.reward = body.reward
            arm = session.get(Arm, decision.arm, with_for_update=True)
            arm.n += 1
            arm.q += (body.reward - arm.q) / arm.n
        return floor.Receipt(decision_id=body.decision_id, duplicate=duplicate)
