"""The asv suite.

asv imports every module under its folder, into an environment without the peers. So the suite has
a folder of its own, and puts the repository on the path to reach the table of workloads.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))
