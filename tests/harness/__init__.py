"""What the tests share: a volume to mount, damage and scrub, and zlib as the oracle."""
