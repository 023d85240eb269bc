"""The tests. The runner and the rigs import each other by this name."""
