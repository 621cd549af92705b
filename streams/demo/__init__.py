"""`rearm demo`: simulated payments in a closed loop with the real daemon."""
