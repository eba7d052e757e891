"""What the rows of bulk data share."""

import http.client

MIB = 64
SIZE = MIB << 20
FILE = "/dev/shm/bulk"
# A throughput of at least 0.8 is a time of at most this.
TARGET = 1.25
ROUNDS = 10


def drain(response: http.client.HTTPResponse, least: int = SIZE) -> None:
    total, room = 0, bytearray(1 << 20)
    while count := response.readinto(room):
        total += count
    assert total >= least, total
