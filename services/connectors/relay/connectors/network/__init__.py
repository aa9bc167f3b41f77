"""HTTP on the wire, for every connector."""
