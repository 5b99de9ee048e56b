"""Results of many runs: their files, statistics, tables and pictures."""
