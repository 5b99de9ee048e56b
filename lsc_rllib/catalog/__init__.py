"""Names to things: environments, teams, methods and presets."""
