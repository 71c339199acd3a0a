"""What the displays share: axes, scales, and users' names on them."""
