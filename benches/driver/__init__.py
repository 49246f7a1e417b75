"""The benchmark driver: `measures` says what to take, `jobs` and `builds` take it, `table` prints it."""
