"""Fails unless TAG names the crate's version."""

import argparse

from release import VERSION, fail

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tag")
    if (tag := parser.parse_args().tag) != f"v{VERSION}":
        fail(f"`{tag}` is not the tag of version {VERSION}", f"use `v{VERSION}`, or change the version in Cargo.toml")
