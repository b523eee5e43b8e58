"""Benchmarks, each a named part that reports in Markdown."""
