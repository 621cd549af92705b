"""Policy backends for regret, identification and planning, and their simulator."""
