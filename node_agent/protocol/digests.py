"""SHA-256 that costs little start-up time.

hashlib loads OpenSSL, which takes as long as Python's own code needs for half a megabyte.
"""

import sys

TYPE_CHECKING = False  # Importing typing would delay the start of ssh.
if TYPE_CHECKING:
    from hashlib import _Hash

# OpenSSL is several times as fast, which a long-lived process must not lose on larger inputs.
_SMALL_BYTES = 1 << 14
_BUILT_IN = "_sha2" if sys.version_info >= (3, 12) else "_sha256"


def sha256(data: bytes) -> str:
    """Return the digest of `data` in hexadecimal."""
    digest = new_sha256(len(data))
    digest.update(data)
    return digest.hexdigest()


def new_sha256(size: int) -> "_Hash":
    """Return an empty hash that suits an input of `size` bytes."""
    try:
        module = __import__(_BUILT_IN if size <= _SMALL_BYTES else "hashlib")
    except ImportError:  # A Python that was built for FIPS has only OpenSSL's.
        module = __import__("hashlib")
    digest: _Hash = module.sha256()
    return digest
