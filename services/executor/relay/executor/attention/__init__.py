"""What needs a person, and the node's own news."""
