"""The checks, a module for each subject. `relay.shared.workflow.check` runs them."""
