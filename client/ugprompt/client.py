"""The Python client."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self, Unpack

from ugprompt import npz, waiting
from ugprompt.collection import Collection, list_all
from ugprompt.connection import Connection, ServiceError, route
from ugprompt.errors import InputError
from ugprompt.prediction import Prediction
from ugprompt.references import Reference, id_of, prompt_id, prompt_route, scorer
from ugprompt.report import Gain, Report
from ugprompt.resources import (
    AuditSample,
    Dataset,
    Deployment,
    DeploymentDrift,
    Job,
    Method,
    Model,
    Profile,
    Prompt,
    Release,
)
from ugprompt.submission import JobOptions, job_form
from ugprompt.uploads import File, Form, GraphSource, Options, given, is_file, json_body

if TYPE_CHECKING:
    from torch.nn import Module

DEFAULT_URL = "http://127.0.0.1:8000"
JSON, NPZ = "application/json", "application/x-npz"
SMALL_BODY_BYTES = 2**18


class Client:
    """Wherever an id is taken, so is the object that has it, and for a prompt also its job."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 4,
    ) -> None:
        url = url or os.environ.get("UGPROMPT_URL") or DEFAULT_URL
        api_key = api_key or os.environ.get("UGPROMPT_API_KEY")
        self._connection = Connection(url, api_key, timeout, retries)
        self.models = Collection(self._connection, "models", Model)
        self.datasets = Collection(self._connection, "datasets", Dataset)
        self.profiles = Collection(self._connection, "profiles", Profile)
        self.jobs = Collection(self._connection, "jobs", Job)
        self.prompts = Collection(self._connection, "prompts", Prompt)
        self.deployments = Collection(self._connection, "deployments", Deployment)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.http.close()

    def add_model(
        self, module: "Module", examples: GraphSource, *, name: str | None = None, **options: Any
    ) -> Model:
        """Record a live module on a few example graphs. `options` go to `ugprompt.export`."""
        from ugprompt.program.export import export

        if is_file(module):
            raise InputError(
                f"`add_model` takes a live module. For {module}, use `add_checkpoint`."
            )
        with TemporaryDirectory() as folder:
            export(module, examples, path := Path(folder, "model.safetensors"), **options)
            return self.add_checkpoint(path, name=name)

    def add_checkpoint(
        self, file: File, *, name: str | None = None, probe: File | None = None, **config: Any
    ) -> Model:
        """Store an exported model or a state dict. `config`: `architecture`, `preprocessing`."""
        with Form(config, name=name) as form:
            form.add_file("checkpoint", file)
            form.add_file("probe", probe)
            return self._connection.create(Model, "/models", files=form.parts)

    def add_dataset(
        self, graphs: GraphSource, *, name: str | None = None, read: Options | None = None
    ) -> Dataset:
        with Form({"read": read}, name=name) as form:
            form.add_graphs("graphs", graphs)
            return self._connection.create(Dataset, "/datasets", files=form.parts)

    def add_profile(
        self,
        model: Reference,
        reference: GraphSource,
        *,
        module: "Module | None" = None,
        name: str | None = None,
        **options: Any,
    ) -> Profile:
        """Summarize labelled source graphs. `options`: `read` and `hops`.

        Given the `module`, and the `options` that it was added with, they never leave this machine.
        """
        with Form(options if module is None else {}, model=id_of(model), name=name) as form:
            if module is None:
                form.add_graphs("reference", reference)
            else:
                from ugprompt.local_profile import profile_module

                profile = profile_module(module, reference, **options)
                form.parts["profile"] = "profile", profile.to_bytes()
            return self._connection.create(Profile, "/profiles", files=form.parts)

    def submit(
        self, model: Reference | Path | None, graphs: GraphSource, **options: Unpack[JobOptions]
    ) -> Job:
        """Queue a job. The model may be a checkpoint file, and is None for method `pretrain`."""
        with job_form(model, graphs, options) as form:
            return self._connection.create(Job, "/jobs", files=form.parts)

    def wait(self, job: Job | str, *, progress: bool = True) -> Job:
        """The job once it has succeeded; else `JobError`. An interrupt leaves it running."""
        job = job if isinstance(job, Job) else self.jobs.get(job)
        return waiting.wait(self._connection, job, progress)

    def adapt(
        self,
        model: Reference | Path,
        graphs: GraphSource,
        *,
        progress: bool = True,
        **options: Unpack[JobOptions],
    ) -> Job:
        """`submit`, then `wait`. The job has the `report` and the id of the `prompt`."""
        return self.wait(self.submit(model, graphs, **options), progress=progress)

    def cancel(self, job: Reference) -> Job:
        return self._connection.ask(Job, "POST", route("jobs", id_of(job), "cancel"))

    def methods(self) -> list[Method]:
        return list_all(self._connection, "/methods", Method)

    def report(self, prompt: Reference) -> Report:
        return self._connection.ask(Report, "GET", prompt_route(prompt, "report"))

    def audit(self, prompt: Reference, *, size: int = 30, seed: int = 0) -> AuditSample:
        """A random sample of the predictions that the prompt changed, for you to label."""
        query = {"size": size, "seed": seed}
        return self._connection.ask(AuditSample, "GET", prompt_route(prompt, "audit"), params=query)

    def estimate_gain(self, prompt: Reference, labels: Mapping[int, int | str]) -> Gain:
        """The change in accuracy, from each audit item's `id` and true class (number or name)."""
        body = {"labels": {str(item): label for item, label in labels.items()}}
        path = prompt_route(prompt, "audit")
        return self._connection.ask(Gain, "POST", path, repeatable=True, **json_body(body))

    def download_prompt(self, prompt: Reference, file: File) -> Path:
        return self._connection.download(prompt_route(prompt, "download"), Path(file))

    def promote(self, deployment: Reference, prompt: Reference) -> Deployment:
        """Point a name at a prompt. The name is created if it is new."""
        path, body = route("deployments", id_of(deployment)), {"prompt": prompt_id(prompt)}
        return self._connection.ask(Deployment, "PUT", path, repeatable=True, json=body)

    def rollback(self, deployment: Reference) -> Deployment:
        return self._connection.ask(
            Deployment, "POST", route("deployments", id_of(deployment), "rollback")
        )

    def history(self, deployment: Reference) -> list[Release]:
        return list_all(
            self._connection, route("deployments", id_of(deployment), "history"), Release
        )

    def drift(self, deployment: Reference) -> DeploymentDrift:
        path = route("deployments", id_of(deployment), "drift")
        return self._connection.ask(DeploymentDrift, "GET", path)

    def predict(
        self,
        graphs: GraphSource,
        *,
        prompt: Reference | None = None,
        model: Reference | None = None,
        deployment: Reference | None = None,
        read: Options | None = None,
        **options: Any,
    ) -> Prediction:
        """Score with one of a prompt, a bare model and a deployment.

        `options` are those of POST /predict, such as `include_base`, `nodes` and `pairs`.
        """
        query = given(scorer(prompt, model, deployment) | options)
        if isinstance(graphs, Dataset) or is_file(graphs) or read:
            with self._stored(graphs, read) as dataset:
                return self._predict(**json_body(query | {"dataset": dataset.id}, Accept=NPZ))
        chosen = {name: query.pop(name) for name in ("nodes", "pairs") if name in query}
        arrays = npz.pack(graphs) | npz.pack(chosen)
        arrays.pop("y", None)
        body = npz.to_bytes(arrays)
        # A few rows are quicker to read from JSON than from an archive.
        headers = {"Content-Type": NPZ, "Accept": NPZ if len(body) > SMALL_BODY_BYTES else JSON}
        return self._predict(content=body, params=query, headers=headers)

    def score(
        self,
        graphs: GraphSource,
        file: File,
        *,
        prompt: Reference | None = None,
        model: Reference | None = None,
        deployment: Reference | None = None,
        read: Options | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Path:
        """Score any amount in a job, and write a .csv or .parquet file."""
        file = Path(file)
        body = given(scorer(prompt, model, deployment) | options)
        body["format"] = file.suffix[1:].lower()
        if body["format"] not in ("csv", "parquet") or not file.parent.is_dir():
            raise InputError(f"{file} must end in .csv or .parquet, in a folder that exists.")
        with self._stored(graphs, read) as dataset:
            job = self._connection.create(Job, "/jobs/scoring", json=body | {"dataset": dataset.id})
            self.wait(job, progress=progress)
            return self._connection.download(route("jobs", job.id, "result"), file)

    def _predict(self, **request: Any) -> Prediction:
        response = self._connection.send("POST", "/predict", repeatable=True, **request)
        read = Prediction.from_npz if request["headers"]["Accept"] == NPZ else Prediction.from_json
        return read(response.content)

    @contextmanager
    def _stored(self, graphs: GraphSource, read: Options | None) -> Iterator[Dataset]:
        """The graphs as a dataset, which is deleted afterwards unless it was there before."""
        if isinstance(graphs, Dataset):
            if read:
                raise InputError("A stored dataset is read already. Give `read` to `add_dataset`.")
            yield graphs
            return
        dataset = self.add_dataset(graphs, read=read)
        try:
            yield dataset
        finally:
            # An interrupted job still uses it, and the interruption is what the caller must see.
            with suppress(ServiceError):
                self.datasets.delete(dataset)
