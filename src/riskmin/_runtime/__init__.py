"""Compilation, vector instructions, threads, progress and stopping."""
