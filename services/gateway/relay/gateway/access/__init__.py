"""Who may do what: people, sessions, tokens and the audit log."""
