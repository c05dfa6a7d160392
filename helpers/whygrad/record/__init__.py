"""Note what a running program does, cheaply, and judge nothing."""

from .patches import current_record, paused

__all__ = ["current_record", "paused"]
