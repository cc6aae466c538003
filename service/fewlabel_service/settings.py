"""The service's settings. Workers read them from `FEWLABEL_*` environment variables."""

from pathlib import Path

from pydantic import Field, HttpUrl, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FEWLABEL_", env_ignore_empty=True, frozen=True)

    project: Path = Path("fewlabel-project")
    bundle: Path | None = None  # Serve this bundle alone, with no project.
    api_key: SecretStr | None = None
    inference_key: SecretStr | None = None
    workers: PositiveInt | None = None  # One for each usable core.
    max_body_mb: PositiveFloat = 64
    max_upload_mb: PositiveFloat = 4096  # All that the page has uploaded and not yet used.
    body_seconds: PositiveFloat = 10  # How long a body may stall.
    max_seconds: PositiveFloat = 20  # Of one core, for the encoder's work on one request.
    max_inputs: PositiveInt = 2048
    max_pending: PositiveInt = 256  # Requests in progress in one worker.
    lease_seconds: PositiveFloat = 600
    drift_window: int = Field(500, ge=20, le=1_000_000)  # The predictions that drift is judged on.
    label_studio_url: HttpUrl | None = None  # The only host that images are fetched from.
    label_studio_token: SecretStr | None = None
    label_studio_seconds: PositiveFloat = 20  # For one image.
    capture: NonNegativeInt = 0  # Inputs from traffic that may wait in the pool for a label.

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 2**20)
