"""Each job, from what a user gives to a typed result. Nothing here prints."""

from jaxfew.service.registry import TASKS, fit, load, register
from jaxfew.service.results import Answers
from jaxfew.service.task import Addition, Task

__all__ = ["TASKS", "Addition", "Answers", "Task", "fit", "load", "register"]
