"""The command line: `fit`, `test`, `predict`, `audit`, `table`, `compare` and `explain`."""
