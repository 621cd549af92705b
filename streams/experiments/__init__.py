"""Which experiments and arms exist, their settings, and the contract of the engine's parts."""
