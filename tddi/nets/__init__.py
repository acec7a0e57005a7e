"""Processors, Center, ActionModel and heads: plain torch, with no I/O."""
