"""A Griffe extension: an estimator shows the docstring that it takes from its model at run time."""

import griffe


class AssignedDocstrings(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        if "__doc__" in cls.members:
            cls.docstring = next(
                base.docstring for base in cls.resolved_bases if not base.name.startswith("_")
            )
