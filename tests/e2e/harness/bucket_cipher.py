"""The encryption of the bucket's objects, as src/node/bucket/cipher.h describes it."""

import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

MAGIC = b"\x89berth\n\x02"
HEADER = len(MAGIC) + 32
CHUNK = 1 << 16
TAG = 16


def _cipher(cluster_key: bytes, name: str, salt: bytes) -> AESGCM:
    return AESGCM(HKDF(SHA256(), 32, salt, MAGIC + name.encode()).derive(cluster_key))


def _chunks(data: bytes, size: int) -> list[tuple[bytes, bytes]]:
    """Each with its nonce."""
    last = len(data) // size
    return [
        (number.to_bytes(11) + bytes([number == last]), data[number * size : (number + 1) * size])
        for number in range(last + 1)
    ]


def encrypt(cluster_key: bytes, name: str, content: bytes) -> bytes:
    salt = os.urandom(32)
    cipher = _cipher(cluster_key, name, salt)
    return b"".join(
        [MAGIC, salt, *(cipher.encrypt(*each, None) for each in _chunks(content, CHUNK))]
    )


def decrypt(cluster_key: bytes, name: str, data: bytes) -> bytes:
    assert data.startswith(MAGIC), f"{name} is not encrypted"
    cipher = _cipher(cluster_key, name, data[len(MAGIC) : HEADER])
    return b"".join(cipher.decrypt(*each, None) for each in _chunks(data[HEADER:], CHUNK + TAG))
