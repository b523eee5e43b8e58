//! Intersection, learners and metrics.
