"""Find the bugs that raise nothing. Staying silent on correct code comes first."""

from .auditor import Auditor
from .docket import Docket

__all__ = ["Auditor", "Docket"]
