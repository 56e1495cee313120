"""The hospital's machine: its node, policy, gate and audit log."""

from fedheart.federation.transport import switch_off_flower_extras

switch_off_flower_extras()
