"""The Lightning callbacks that write, print and stop a run."""

from .checkpoints import Checkpoints
from .images import ImageWriter
from .journal import JournalKeeper
from .monitor import TrainingMonitor
from .pictures import Pictures
from .progress import ProgressBar
from .results import AuditWriter, ResultsWriter
from .stopping import SafeStop

__all__ = [
    "AuditWriter",
    "Checkpoints",
    "ImageWriter",
    "JournalKeeper",
    "Pictures",
    "ProgressBar",
    "ResultsWriter",
    "SafeStop",
    "TrainingMonitor",
]
