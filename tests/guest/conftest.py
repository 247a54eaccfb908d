"""These tests boot an emulated machine, which takes minutes. `make guest` runs them."""

import os

collect_ignore_glob = [] if os.environ.get("CORRAL_GUEST") == "1" else ["*"]
