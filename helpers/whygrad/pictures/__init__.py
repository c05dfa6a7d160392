"""Fold a graph to one screen, draw it and explore it."""
