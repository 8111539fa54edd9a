"""What `config.method` can name."""

from fastapi import APIRouter

from core.methods import METHODS, PRETRAININGS
from core.methods.task import Method
from ugprompt import resources

router = APIRouter(tags=["jobs"])


@router.get("/methods")
def list_methods() -> resources.Page[resources.Method]:
    items = [
        resources.Method(
            name=name,
            summary=way.summary,
            labels=way.labels if isinstance(way, Method) else "unused",
            needs_model=isinstance(way, Method),
            needs_head=isinstance(way, Method) and way.needs_head,
            settings=way.settings.model_json_schema(),
        )
        for name, way in (METHODS | PRETRAININGS).items()
    ]
    return resources.Page(items=items)
