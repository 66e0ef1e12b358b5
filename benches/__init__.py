"""The pg2search benchmark. Run it with scripts/bench."""
