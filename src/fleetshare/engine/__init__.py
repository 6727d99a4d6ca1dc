"""Arithmetic and decisions: plain values in and out, time as an argument, no I/O."""
