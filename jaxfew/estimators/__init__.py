"""Estimators that follow scikit-learn's conventions and need no arguments."""

from jaxfew.estimators.one_class import FewExamplesWarning, OneClassGP

__all__ = ["FewExamplesWarning", "OneClassGP"]
