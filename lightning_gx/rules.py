"""The relevance rules that you can give your own layers: `register_rule(MyConv, rules.weighted)`."""

from lightning_gx.probe.relevance import inside
from lightning_gx.probe.rules import aggregation, register_rule, unchanged, weighted

__all__ = ["aggregation", "inside", "register_rule", "unchanged", "weighted"]
