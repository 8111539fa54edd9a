"""What jobs have trained."""

from starlette.responses import StreamingResponse

from app import views
from app.dependencies import OwnRows
from app.downloads import BINARY, download, file_route
from app.routes.collection import collection
from core.store.tables import Prompt
from ugprompt import resources
from ugprompt.report import Report

router = collection(Prompt, resources.Prompt, views.prompt)


@router.get("/{id}/report")
def get_report(id: str, rows: OwnRows) -> Report:
    with rows.store.database.read() as session:
        return Report.model_validate(rows.find(session, Prompt, id).report)


@router.get("/{id}/download", **file_route(BINARY))
def download_prompt(id: str, rows: OwnRows) -> StreamingResponse:
    prompt = rows.get(Prompt, id)
    return download(rows.store, prompt.blob, f"{prompt.id}.safetensors", BINARY)
