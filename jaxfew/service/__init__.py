"""Each job, from what a user gives to a typed result. Nothing here prints."""

from jaxfew.service.batches import Files, Rows
from jaxfew.service.registry import TASKS, fit, load, register
from jaxfew.service.results import Answers, Count, Evaluation, Predictions
from jaxfew.service.task import Addition, Task

__all__ = [
    "TASKS",
    "Addition",
    "Answers",
    "Count",
    "Evaluation",
    "Files",
    "Predictions",
    "Rows",
    "Task",
    "fit",
    "load",
    "register",
]
