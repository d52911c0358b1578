"""How much accuracy a classifier keeps under noise, transfer and white-box attacks."""
