"""Summaries of the data that a model was trained on."""

from typing import Annotated

from fastapi import Form

from app import uploads, views
from app.dependencies import IdempotencyKey, OwnRows, ThisService
from app.idempotency import create_once
from app.problems import check_body_size
from app.routes.collection import collection
from app.schemas import ProfileConfig, ProfileForm, parse_config
from core.profiles import check_profile
from core.store.tables import Model, Profile
from ugprompt import resources
from ugprompt.errors import InputError
from ugprompt.profile import Profile as SourceProfile
from worker.artifacts import read_model

router = collection(Profile, resources.Profile, views.profile)
MAX_PROFILE_BYTES = 256 * 2**20


@router.post("", status_code=201)
async def create_profile(
    form: Annotated[ProfileForm, Form(media_type="multipart/form-data")],
    rows: OwnRows,
    service: ThisService,
    idempotency_key: IdempotencyKey = None,
) -> resources.Profile:
    config = parse_config(ProfileConfig, form.config)

    def make() -> Profile:
        model = rows.get(Model, form.model)
        frozen = read_model(rows.store, model.blob)
        if form.reference and not form.profile:
            profile = uploads.read_reference(
                rows.store, frozen, form.reference, config.read, config.hops
            )
        elif form.profile and not form.reference:
            check_body_size(form.profile.size or 0, MAX_PROFILE_BYTES)
            profile = SourceProfile.from_bytes(form.profile.file.read())
            check_profile(profile, frozen.program)
        else:
            raise InputError("Give exactly one of the files `reference` and `profile`.")
        return uploads.profile_row(rows, model, profile, form.name)

    row = await uploads.in_turn(service, create_once, rows, Profile, idempotency_key, form, make)
    return views.profile(row)
