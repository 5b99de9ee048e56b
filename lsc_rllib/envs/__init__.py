"""Worlds of one or more teams, as arrays, and their PettingZoo face."""
