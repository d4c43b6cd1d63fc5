"""The flags that say how a suite runs, and not what it computes."""

from typing import Literal

import pydantic

from lra.common.errors import InputError
from lra.workers.jobs import Hosts


class Policy(pydantic.BaseModel):
    memory_limit: pydantic.ByteSize | None = None
    timeout: pydantic.PositiveFloat | None = None
    checkpoint_every: pydantic.NonNegativeFloat = 300
    fit: bool = False
    rerun: bool = False
    skip_check: bool = False
    jobs: pydantic.PositiveInt = 1
    executor: Literal["local", "slurm"] = "local"
    slurm: dict[str, str] = {}
    coordinator: str | None = pydantic.Field(None, pattern=r"^.+:\d{1,5}$")
    hosts: pydantic.PositiveInt = 1
    host_index: pydantic.NonNegativeInt = 0

    @pydantic.field_validator("memory_limit")
    @classmethod
    def _has_a_unit(cls, limit: int | None) -> int | None:
        if limit is not None and limit < 10**6:
            raise ValueError("that is under 1MB; give a unit, as in 2GB")
        return limit

    def among_hosts(self) -> Hosts | None:
        if self.hosts == 1 and self.coordinator is None and not self.host_index:
            return None
        if self.coordinator is None or self.hosts < 2 or self.host_index >= self.hosts:
            raise InputError(
                "Several hosts need --coordinator HOST:PORT, --hosts N, and a --host-index below N."
            )
        if self.jobs > 1 or self.executor != "local":
            raise InputError("--hosts cannot be combined with --jobs or --executor.")
        return Hosts(self.coordinator, self.hosts, self.host_index)
