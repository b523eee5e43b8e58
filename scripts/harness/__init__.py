"""What scripts/integration and scripts/bench are made of. Standard library only."""
