import pytest

from corral.config.queues import changed
from corral.model.cluster import Queue
from corral.model.errors import Refusal
from corral.portal.queue_form import keys_for


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"guarantee.gpus": "two", "max.gpus": "2"}, 'In the guarantee: gpus "two"'),
        ({"max_time": "1h", "guarantee.gpus": "2", "max.memory": "much"}, 'In the maximum: memory "much"'),
        ({"guarantee.gpus": "3", "max.gpus": "2"}, "The guarantee of 3 GPUs is above"),
        ({"max_time": "long", "max.gpus": "2"}, 'max_time "long"'),
    ],
)
def test_a_refusal_says_which_field_is_wrong(fields, start):
    with pytest.raises(Refusal) as refusal:
        changed(Queue("q"), keys_for(Queue("q"), fields))
    assert str(refusal.value).startswith(start)
