"""Forests, as classifiers and as borrowers. With a background they detect their target."""

import dataclasses
from typing import Any

from jaxfew.estimators.base import Estimator
from jaxfew.estimators.forest.estimator import ForestModel
from jaxfew.readers.table import quote_all
from jaxfew.service import sentences
from jaxfew.service.batches import Batch
from jaxfew.service.results import Answers, Evaluation, Predictions, Seen
from jaxfew.service.task import Addition
from jaxfew.service.tasks.classifier import Classes, ranked
from jaxfew.service.tasks.transfer import Borrowing


class Forest(Classes[ForestModel]):
    name, estimator = "forest", ForestModel

    def learn(self, batch: Batch, how: Addition) -> Batch:
        batch = super().learn(batch, how)
        self.learner.cross_validate()
        return batch

    def answer(self, seen: Seen, batch: Batch, explain: bool) -> Answers:
        classes, probabilities = self.learner.classes_, self.learner.predict_proba(seen)
        return ranked(classes, probabilities, classes[probabilities.argmax(axis=1)])

    def describe(self) -> list[str]:
        leaves = (state := self.learner.state).grown.trees.is_leaf.sum(axis=1)
        size = f"Trees: {len(leaves):,}, with {leaves.mean():,.0f} leaves on average"
        return [*sentences.classes(state.examples.labels), size]


class BorrowingForest(Borrowing[ForestModel], Forest):
    name, accepts = "borrowing forest", ("novel",)

    @classmethod
    def handles(cls, learner: Estimator[Any]) -> bool:
        return isinstance(learner, ForestModel) and learner.transfer is not None

    def answer(self, seen: Seen, batch: Batch, explain: bool) -> Answers:
        answers, model = super().answer(seen, batch, explain), self.learner
        assert answers.probabilities is not None
        target = answers.probabilities[:, model.classes_ == model.target_][:, 0]
        return dataclasses.replace(answers, evidence=target, alarms=target > 0.5)

    def truth(self, batch: Batch, normal: str | None) -> list[str]:
        return (Forest if self.threshold is None else Borrowing).truth(self, batch, normal)

    def measure(self, found: Predictions, normal: str | None) -> Evaluation:
        return (Forest if self.threshold is None else Borrowing).measure(self, found, normal)

    def describe(self) -> list[str]:
        model, variance = self.learner, self.learner.prior_variance_
        how = "feature relevance" if variance is None else f"prior variance {variance:.2g}"
        line = (
            f"Target {model.target_!r} borrows from {quote_all(model.support_.tolist())}, by {how}"
        )
        line += f", in {model.borrowing_share_:.0%} of the trees; the others learn alone."
        # With a background, the support's classes are no answers.
        plain = super().describe()[-1 if self.threshold is not None else 0 :]
        return [*plain, line, *([] if self.threshold is None else [self.promise()])]
