"""What the sweep varies. Each series changes one thing about a job of a millisecond or so."""

from benchmarks.cases.series import affine, images, loader, operators

GROUPS = operators.GROUPS | images.GROUPS | affine.GROUPS | loader.GROUPS
SERIES = {f"{group}/{each.title}": each for group, members in GROUPS.items() for each in members}
