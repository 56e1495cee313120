"""Aggregation rules. docs/extending.md says how to write one."""

from fedheart.federation.rules.rule import Rule, State

__all__ = ["Rule", "State"]
