"""The hospital's machine: its node, policy, gate and audit log."""
