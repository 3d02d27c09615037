"""Designed experiments: plan the runs with `design`, and explain their results with `analyze`."""

from tilewise.doe._analysis import Analysis, analyze
from tilewise.doe._design import Design, design
from tilewise.doe._rows import Rows

__all__ = ["Analysis", "Design", "Rows", "analyze", "design"]
