"""Everything that a run writes or prints."""

from callbacks.checkpoints import Checkpoints
from callbacks.images import ImageWriter
from callbacks.monitor import TrainingMonitor
from callbacks.pictures import Pictures
from callbacks.results import ResultsWriter
from callbacks.run_folder import RunFolder

__all__ = [
    "Checkpoints",
    "ImageWriter",
    "Pictures",
    "ResultsWriter",
    "RunFolder",
    "TrainingMonitor",
]
