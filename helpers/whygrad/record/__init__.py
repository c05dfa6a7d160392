"""Note what a running program does, cheaply, and judge nothing."""

from .patches import paused

__all__ = ["paused"]
