"""The hospital's machine: its node, policy, gate and audit log."""

from fedheart.federation.transport import switch_off_flower_extras

DEFAULT_FOLDER = "~/.fedheart/site"
FOLDER_VARIABLE = "FEDHEART_SITE_DIR"

switch_off_flower_extras()
