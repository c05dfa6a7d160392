"""Module paths that release 0.1 wrote into pickles and notebooks, and where their names are now."""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

MOVED = {
    "findings.Finding": "report.findings:Finding",
    "findings.Report": "report.findings:Report",
    "findings.Place": "source.quoting:Place",
    "findings.LESSONS": "checks:LESSONS",
    "diagnose.numeric.results.Culprit": "gradcheck.results:Culprit",
    "diagnose.numeric.results.Row": "gradcheck.results:Row",
    "diagnose.picture.fold.Folder": "pictures.fold:Folding",
    "diagnose.picture.outline.Box": "pictures.outline:Box",
    "diagnose.picture.outline.Leaf": "pictures.outline:Leaf",
    "diagnose.picture.outline.Outline": "pictures.outline:Outline",
    "diagnose.picture.outline.size_of": "pictures.outline:size_of",
    "diagnose.picture.outline.state_of": "pictures.outline:state_of",
    "diagnose.picture.survey.Survey": "pictures.ops:OpGraph",
    "present.checks.GradientCheck": "gradcheck.results:GradientCheck",
    "present.flow.Flow": "graph.flow:Flow",
    "present.flow.Share": "graph.flow:Share",
    "present.picture.Picture": "pictures.picture:Picture",
}


def install() -> None:
    """Register the old modules, empty. Each finds a name only when asked for it."""
    for path in MOVED:
        while (path := path.rpartition(".")[0]) and (name := f"whygrad.{path}") not in sys.modules:
            sys.modules[name] = ModuleType(name)
            vars(sys.modules[name]).update(__getattr__=partial(_find, path), __path__=[])


def _find(module: str, name: str) -> Any:
    if (home := MOVED.get(f"{module}.{name}")) is None:
        raise AttributeError(f"module 'whygrad.{module}' has no attribute {name!r}")
    return resolve_name(f"whygrad.{home}")
