"""Jobs, resources, queues and the life cycle, as frozen values. No I/O and no clock."""
