"""One module for each system. Each runs one job a process, in that system's environment."""
