"""Who may do what: keys, sign-ins and sealed secrets."""
