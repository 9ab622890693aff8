"""One line of the table: paired samples, and what they say about a limit."""

import statistics
from dataclasses import dataclass

BASE, OURS = "base", "lazypatch"


@dataclass
class Figure:
    work: str
    base: str  # what the ratios are relative to
    limit: float | None
    samples: dict[str, list[float]]  # by contender, one for each round
    unit: str = "s"
    broken: tuple[str, ...] = ()  # peers under which the work fails

    @property
    def contenders(self) -> list[str]:
        return [OURS, *(name for name in self.samples if name not in (BASE, OURS))]

    def ratios(self, name: str) -> list[float]:
        pairs = zip(self.samples[name], self.samples[BASE], strict=True)
        return sorted(sample / base for sample, base in pairs)

    def ratio(self, name: str) -> float:
        return statistics.median(self.ratios(name))

    def amount(self, name: str) -> float:
        return statistics.median(self.samples[name])

    @property
    def interval(self) -> tuple[float, float]:
        """Where our median ratio lies, at about 95%: within the root of n ranks of the middle."""
        ratios = self.ratios(OURS)
        rank = max(0, int(len(ratios) / 2 - len(ratios) ** 0.5))
        return ratios[rank], ratios[-1 - rank]

    @property
    def verdict(self) -> str:
        if self.limit is None:
            return ""
        low, high = self.interval
        if low <= self.limit < high:
            return "at the limit"
        return "met" if high <= self.limit else "MISSED"
