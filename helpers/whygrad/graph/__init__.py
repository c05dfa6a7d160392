"""Read an autograd graph: walk it, name its leaves, and say which loss reaches what."""

from .nodes import Params

__all__ = ["Params"]
