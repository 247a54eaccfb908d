"""Who starts where and when. No I/O and no clock: events go in, and a plan comes out."""
