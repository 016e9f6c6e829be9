"""Parsing of files, pipes, JSON documents and directories, in one process or in several."""
