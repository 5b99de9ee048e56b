"""Playing episodes, replaying them, and the two TD losses."""
