"""The served model of each of a project's tasks. They share their encoders."""

from fewlabel_learning.versions.refits import refit
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.answers import task_key
from fewlabel_store.labels import tasks
from fewlabel_store.project import Project


class ServedTasks:
    def __init__(self, project: Project) -> None:
        self.project, self.first = project, ServedModel(project)
        self._by_id = {self.first.task.id: self.first}
        self._by_name: dict[str, tuple[ServedModel, object]] = {}  # With its registry's stamp.

    def of(self, task: tasks.Task) -> ServedModel:
        return self._by_id.get(task.id) or self._by_id.setdefault(
            task.id, ServedModel(self.project, task, self.first.shelf)
        )

    def ready(self, name: str | None) -> ServedModel:
        """A new task gets its first version here, which may take seconds."""
        served = self.of(self.project.task(name))
        if not served.task.is_first and not served.registry.stamp() and self.first.registry.stamp():
            refit(served)
        return served

    def serving(self, name: str | None) -> ServedModel:
        """Among the tasks that have a version. It needs no database, and mostly one `stat`."""
        if name is None:
            return self.first
        served, stamp = self._by_name.get(key := task_key(name), (None, None))
        if served is None or served.registry.stamp() != stamp:
            stamped = [(each, each.registry.stamp()) for each in self.with_versions()]
            self._by_name = {task_key(each[0].registry.serving().task): each for each in stamped}
            if (served := self._by_name.get(key, (None, None))[0]) is None:
                raise tasks.no_such_task(name)
        return served

    def with_versions(self) -> list[ServedModel]:
        found = map(self.of, tasks.with_folders(self.project, self.project.versions))
        return [each for each in found if each.registry.stamp()]

    def every(self) -> list[ServedModel]:
        """As the database has them. Removed ones are let go."""
        self._by_id = kept = {each.id: self.of(each) for each in tasks.every(self.project)}
        return list(kept.values())
