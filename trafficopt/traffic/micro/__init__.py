"""Microscopic SUMO, which confirms a plan where its effects are."""
