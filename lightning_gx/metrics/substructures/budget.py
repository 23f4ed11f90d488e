"""A bound on search work. It counts steps, not seconds, so that results are the same on every machine."""


class OverBudget(Exception):
    """A search was stopped before it had found every match."""


class Budget:
    """The steps left to a search; a step takes about a microsecond."""

    def __init__(self, steps: float) -> None:
        self.left = steps

    def spend(self, steps: float) -> None:
        """Take steps from the budget, and raise `OverBudget` if there were not that many."""
        self.left -= steps
        if self.left < 0:
            raise OverBudget
