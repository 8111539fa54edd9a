"""What a job can be given, and the form of POST /jobs that carries it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np

from ugprompt.references import Reference, id_of
from ugprompt.resources import Dataset
from ugprompt.uploads import File, Form, GraphSource, Options


class JobOptions(TypedDict, total=False):
    """The first three are parts of the form. The others make up its `config`."""

    reference: GraphSource
    profile: Reference | None
    probe: File | None
    method: str
    seed: int
    class_prior: Sequence[float] | np.ndarray
    use_labels: bool
    hops: int
    hyperparameters: Options
    architecture: Options
    preprocessing: Options
    read: Options
    queue: Literal["cpu", "gpu"]


@contextmanager
def job_form(
    model: Reference | Path | None, graphs: GraphSource, options: JobOptions
) -> Iterator[Form]:
    config: dict[str, Any] = dict(options)
    reference, profile, probe = (config.pop(key, None) for key in ("reference", "profile", "probe"))
    with Form(config, profile=id_of(profile) if profile else None) as form:
        if isinstance(model, Path) or (isinstance(model, str) and Path(model).is_file()):
            form.add_file("checkpoint", model)
        elif model is not None:
            form.add_text("model", id_of(model))
        if isinstance(graphs, Dataset):
            form.add_text("dataset", graphs.id)
        else:
            form.add_graphs("graphs", graphs)
        form.add_graphs("reference", reference)
        form.add_file("probe", probe)
        yield form
