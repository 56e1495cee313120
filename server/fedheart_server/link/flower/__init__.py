"""The server's adapter: all of its code that uses Flower's internal modules."""

from fedheart.federation.transport import switch_off_flower_extras

# Here and not in the package above, which a notebook imports without Flower.
switch_off_flower_extras()
