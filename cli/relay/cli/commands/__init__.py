"""The commands, by subject. Each module loads for `--help`, so what is heavy is imported where it is used."""
