"""The latest verdicts that clients asked for, in bounded memory."""

import contextlib
import hashlib
import re
import shutil
import tempfile
import threading
import weakref
from collections import deque
from pathlib import Path
from typing import Any, cast

import numpy as np

from jaxfew.errors import InputError
from jaxfew.estimators.drift import Drift
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.service import records
from jaxfew.service.batches import Files
from jaxfew.service.results import Predictions
from jaxfew.service.review import cases
from jaxfew.service.review.cases import Case
from jaxfew.service.task import Task
from jaxfew.service.tasks.novelty import Novelty
from jaxfew.service.watching import Loaded

KEPT = 100


class Upload:
    """The bytes of a request as a file, which lasts for as long as something refers to this."""

    def __init__(self, content: bytes, name: str, scratch: Path) -> None:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        # A model names its examples by their folder and file, which any system must allow.
        self.path = folder / "sent" / re.sub(r'[\0-\x1f<>:"/\\|?*]', "_", name)[-60:]
        self.path.parent.mkdir()
        self.path.write_bytes(content)
        self.key = cases.key_of(hashlib.sha256(content).digest(), name)


class Recent:
    """Flagged verdicts are kept apart, so that a flood of normal ones cannot push them out."""

    def __init__(self) -> None:
        self._latest, self._flagged = deque[Case](maxlen=KEPT), deque[Case](maxlen=KEPT)
        self._evidence = deque[tuple[str, float]](maxlen=KEPT)
        self._lock = threading.Lock()

    def add(self, model: Loaded, found: Predictions, upload: Upload | None = None) -> None:
        task, answers, count = model.task, found.answers, len(found.answers.labels)
        # For a model with a window, the first rows are only the history of the others.
        rows = np.arange(min(window_of(task) - 1, count - 1), count)
        alarms = rows[:0] if answers.alarms is None else rows[answers.alarms[rows]]
        kept = cases.judged(task, found, rows := np.union1d(rows[-KEPT:], alarms[-KEPT:]))
        for row, case in zip(rows, kept, strict=True) if upload else ():
            case.key, case.folder = cases.key_of(cast(Upload, upload).key, case.name), upload
            case.name = found.readable[row]
            case.beside(task)  # Now, since the next model may have other examples and features.
        with self._lock:
            self._latest += kept
            self._flagged += [case for case in kept if case.flagged]
            if isinstance(found.batch, Files) and answers.evidence is not None:
                self._evidence += [(model.version, each) for each in answers.evidence]

    def cases(self) -> list[Case]:
        """The newest first."""
        with self._lock:
            return [*reversed(self._latest), *reversed(self._flagged)]

    def drift(self, model: Loaded) -> Drift | None:
        """Rows are judged again. Files count only if this very model judged them."""
        if (test := (task := model.task).drift_test()) is None:
            return None
        with self._lock:
            evidence = [each for version, each in self._evidence if version == model.version]
            # A row that is sent again says nothing new.
            rows = {c.key: c.item for c in self._latest if not isinstance(c.item, Path)}
        if isinstance(task.model, TableEstimator) and rows:
            with contextlib.suppress(InputError):
                batch = records.rows_for(task.model, list(rows.values()))
                task.observe(test, task.predict(batch, explain=False))
                return test.result()
        elif evidence:
            test.add(-np.array(evidence))
            return test.result()
        return None


def window_of(task: Task[Any]) -> int:
    return task.learner.state.window if isinstance(task, Novelty) else 1
