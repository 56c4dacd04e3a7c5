"""Transfer from related tasks with dependent Gaussian processes (thesis 3.4)."""

from jaxfew.transfer import baselines
from jaxfew.transfer.coupling import Grams
from jaxfew.transfer.joint import fit_jointly, share_labels
from jaxfew.transfer.metric import ClassMetric, MetricSettings, class_metric, tune_metric
from jaxfew.transfer.mixture import Model, predict, predict_gram, probability
from jaxfew.transfer.regression import regress_tasks
from jaxfew.transfer.selection import fit, fit_gram, left_out_loss, preselect
from jaxfew.transfer.tasks import Full, Star, TaskKernel, TaskMeans, Uniform, on_target, stack_tasks

__all__ = [
    "ClassMetric",
    "Full",
    "Grams",
    "MetricSettings",
    "Model",
    "Star",
    "TaskKernel",
    "TaskMeans",
    "Uniform",
    "baselines",
    "class_metric",
    "fit",
    "fit_gram",
    "fit_jointly",
    "left_out_loss",
    "on_target",
    "predict",
    "predict_gram",
    "preselect",
    "probability",
    "regress_tasks",
    "share_labels",
    "stack_tasks",
    "tune_metric",
]
