"""What a workspace has set up for its agents: prompts, skills and experiments."""
