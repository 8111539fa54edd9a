"""POST /predict as a user would write it with FastAPI and PyG."""

from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.serving.model import Scorer


class Graph(BaseModel):
    x: list[list[float]]
    edge_index: list[list[int]]


class Request(BaseModel):
    graphs: list[Graph]


app, scorer = FastAPI(), Scorer()


@app.post("/predict")
async def predict(request: Request) -> dict[str, list[list[float]]]:
    return {"scores": [scorer.one(graph.x, graph.edge_index) for graph in request.graphs]}
