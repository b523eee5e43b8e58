"""Benchmarks, each a named part that prints one Markdown table."""
