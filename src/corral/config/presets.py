"""Settings that mirror well-known sites. `corral.yaml` adds to a preset, and beats it key by key."""

from collections.abc import Mapping

from corral.config.settings import Settings
from corral.model.cluster import Policy, Queue

PRESETS: Mapping[str, Settings] = {
    "satori": Settings(
        policy=Policy.EASY,
        queues=(
            Queue("normal", default=True, eligible_per_user=4, queued_per_user=100),
            Queue("interactive", eligible_per_user=4, queued_per_user=100),
        ),
    ),
    # The queues have the names that these sites' job files expect: a namespace, and a virtual cluster.
    "nautilus": Settings(policy=Policy.DEFAULT, queues=(Queue("default", default=True),)),
    "openpai": Settings(policy=Policy.EASY, queues=(Queue("default", default=True),)),
}
