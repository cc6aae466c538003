"""Files in and out, and training: what the page needs to do the whole job."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Query, Request
from fastapi.responses import FileResponse
from pydantic import Base64Bytes, BaseModel, Field

from fewlabel_models.errors import Conflict, InvalidInput, NotFound
from fewlabel_models.replies import Import
from fewlabel_service.api.bodies import Body, Name, OfTask, Text, new_router
from fewlabel_service.api.replies import Count
from fewlabel_service.jobs import uploads
from fewlabel_service.jobs.jobs import DOWNLOAD, Job
from fewlabel_service.runtime import runtime_of
from fewlabel_store.items import imports

router = new_router("files")

UploadId = Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$", description="Made up by the sender")]
JobId = Annotated[Name, Query()]


class Part(Body):
    path: Text
    offset: int = Field(0, ge=0)
    data: Base64Bytes


class Parts(Body):
    upload: UploadId
    parts: list[Part] = Field(max_length=1000)


class Reading(Body):
    """As the options of `fewlabel add`."""

    text_column: list[Text] = Field([], max_length=50)
    label_column: list[Text] = Field([], max_length=50)
    id_column: Text | None = None
    label_separator: Text | None = None
    encoding: Text | None = None
    machine: Name | None = None
    numeric: bool = False
    replace: bool = False


class NewJob(OfTask):
    kind: Literal["preview", "add", "train", "predict", "export", "bundle"]
    upload: UploadId | None = None
    reading: Reading = Reading()
    format: Literal["csv", "xlsx", "jsonl", "parquet"] = "xlsx"


class NamedJob(Body):
    id: Name


class TakeBack(Body):
    id: int = Field(ge=0, lt=2**31)
    force: bool = Field(False, description="Even if its items were labeled since")


class ImportsReply(BaseModel):
    imports: list[Import]


def can_train() -> bool:
    return all(map(find_spec, ("fewlabel_training", "torch", "transformers")))


@router.post("/uploads")
def upload(body: Parts, request: Request) -> Count:
    """Store parts of a file, or of a folder's files, for a job to read."""
    runtime, parts = runtime_of(request), [(e.path, e.offset, e.data) for e in body.parts]
    uploads.store(runtime.project, body.upload, parts, int(runtime.settings.max_upload_mb * 2**20))
    return Count(count=len(parts))


@router.post("/jobs")
def start_job(body: NewJob, request: Request) -> Job:
    """Run the command of that name. If training is under way, the reply is that run."""
    runtime = runtime_of(request)
    project, jobs = runtime.project, runtime.jobs
    task = [f"--task={project.task(body.task).name}"] if body.task else []
    if body.kind == "train":
        if not can_train():
            raise Conflict('This server cannot train. Install fewlabel with its "train" extra.')
        if running := jobs.running("train"):
            return jobs.read(running[0])
        return jobs.start("train", ["train", *task])
    if body.kind == "export":
        return jobs.start("export", ["export", f"--output={DOWNLOAD}/labeled.{body.format}"])
    if body.kind == "bundle":
        return jobs.start("bundle", ["models", "export", f"{DOWNLOAD}/model"])
    if body.upload is None:
        raise InvalidInput("This job reads a file. Name its `upload`.")
    folder = uploads.folder_of(project, body.upload)
    given = [str(uploads.path_of(project, body.upload)), f"--within={folder}", *task]
    if body.kind == "predict":
        options = _options(body.reading, {"text_column", "id_column", "encoding"})
        given = ["predict", *given, *options, f"--output={DOWNLOAD}/predictions.{body.format}"]
    else:
        given = ["add", *given, *_options(body.reading), *["--dry-run"] * (body.kind == "preview")]
    used_up = None if body.kind == "preview" else folder
    return jobs.start(body.kind, given, used_up)


def _options(reading: Reading, only: set[str] | None = None) -> list[str]:
    """Each is one argument with its value, so that no value can pass for an option."""
    return [
        f"--{name.replace('_', '-')}" + ("" if each is True else f"={each}")
        for name, value in reading.model_dump(include=only).items()
        for each in (value if isinstance(value, list) else [value])
        if each
    ]


@router.get("/jobs")
def job(request: Request, id: JobId) -> Job:
    return runtime_of(request).jobs.read(id)


@router.post("/jobs/cancel")
def cancel_job(body: NamedJob, request: Request) -> Job:
    runtime_of(request).jobs.cancel(body.id)
    return job(request, body.id)


@router.get("/jobs/download", response_class=FileResponse)
def download(request: Request, id: JobId) -> FileResponse:
    """The file that a job made. For `add`, that is the list of the rows with a problem."""
    jobs = runtime_of(request).jobs
    details = jobs.read(id).result.get("details")
    if not (file := Path(details) if details else jobs.download(id)).is_file():
        raise NotFound("That file is no longer here.")
    return FileResponse(file, filename=file.name, headers={"Cache-Control": "no-store"})


@router.get("/imports")
def list_imports(request: Request) -> ImportsReply:
    return ImportsReply(imports=imports.listing(runtime_of(request).project))


@router.post("/imports/undo")
def take_back(body: TakeBack, request: Request) -> ImportsReply:
    """Erase the items that an import added, and undo the labels that it gave."""
    imports.take_back(runtime_of(request).project, body.id, force=body.force)
    return list_imports(request)
