"""A container's CPU quota on a large host."""

import io
import os

import pytest
import torch
from joblib.externals.loky.backend import context

from fewlabel_models.cores import usable_cores
from fewlabel_models.progress import Progress
from fewlabel_store.project import Project
from fewlabel_training.train import next_settings, train


@pytest.fixture
def two_of_64_cores(monkeypatch):
    quota, exists = "/sys/fs/cgroup/cpu.max", os.path.exists
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(context, "open", lambda _: io.StringIO("200000 100000"), raising=False)


def test_the_quota_counts_and_not_the_host(two_of_64_cores):
    assert usable_cores() == 2


def test_training_keeps_torch_within_the_quota(two_of_64_cores, text_project):
    class Stopped(Exception):
        pass

    class StopAtOnce(Progress):
        def note(self, message):
            raise Stopped(torch.get_num_threads())

    project, usual = Project(text_project), torch.get_num_threads()
    torch.set_num_threads(64)
    try:
        with pytest.raises(Stopped, match=r"^2$"):
            train(project, next_settings(project, {}), StopAtOnce())
    finally:
        torch.set_num_threads(usual)
