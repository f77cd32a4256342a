"""A measured figure beside its target."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    unit: str
    at_least: float = -math.inf
    at_most: float = math.inf
    detail: str = ""

    @property
    def holds(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    def __str__(self) -> str:
        target = f">= {self.at_least:g}" if self.at_most == math.inf else f"<= {self.at_most:g}"
        verdict = "holds" if self.holds else "MISSED"
        return f"{self.work:<46}{self.value:>8.2f} {self.unit:<11}{target:<9}{verdict:<8}{self.detail}"
