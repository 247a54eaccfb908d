"""From the facts of an exit and the end of its log to its cause and advice."""

from corral.diagnosis.case import Case
from corral.diagnosis.rules import Diagnosis, diagnose, examine

__all__ = ["Case", "Diagnosis", "diagnose", "examine"]
