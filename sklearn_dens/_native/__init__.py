"""Compiled loops, their CPU dispatch and their threads: arrays in, arrays out."""
