"""Lets a caller pass a stored thing, or its id or name, alike."""

from typing import Any, Protocol

from ugprompt.connection import route
from ugprompt.errors import InputError
from ugprompt.resources import Deployment, Job


class Stored(Protocol):
    id: str


Reference = Stored | Deployment | str


def id_of(reference: Reference) -> str:
    if isinstance(reference, str):
        return reference
    if isinstance(reference, Deployment):
        return reference.name
    if not hasattr(reference, "id"):
        raise InputError(
            f"A {type(reference).__name__} has no id. Store a module with `add_model` first."
        )
    return reference.id


def prompt_id(prompt: Reference) -> str:
    if not isinstance(prompt, Job):
        return id_of(prompt)
    if prompt.prompt is None:
        raise InputError(
            f"Job {prompt.id} has no prompt: it is a {prompt.status} {prompt.kind} job."
        )
    return prompt.prompt


def prompt_route(prompt: Reference, action: str) -> str:
    return route("prompts", prompt_id(prompt), action)


def scorer(
    prompt: Reference | None, model: Reference | None, deployment: Reference | None
) -> dict[str, Any]:
    return {
        "prompt": prompt_id(prompt) if prompt else None,
        "model": id_of(model) if model else None,
        "deployment": id_of(deployment) if deployment else None,
    }
