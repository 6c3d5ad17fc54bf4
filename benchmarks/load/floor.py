"""The floor: a FastAPI app whose routes take and return small models, and do nothing."""

from fastapi import FastAPI
from pydantic import BaseModel


class Select(BaseModel):
    key: str | None = None


class Decision(BaseModel):
    decision_id: str
    arm: str


class Reward(BaseModel):
    decision_id: str
    reward: float


class Receipt(BaseModel):
    decision_id: str
    duplicate: bool


app = FastAPI()


@app.post("/experiments/{id}/select")
async def select(id: str, body: Select) -> Decision:
    return Decision(decision_id="1", arm="floor-1/0")


@app.post("/experiments/{id}/reward")
async def reward(id: str, body: Reward) -> Receipt:
    return Receipt(decision_id=body.decision_id, duplicate=False)
