"""Everything that talks to Kafka: reading rewards, keeping state, sharing work and weights."""
