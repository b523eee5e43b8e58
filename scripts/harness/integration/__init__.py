"""Checks of the release binary: the sample jobs, and accuracy on real data."""
