"""Installs packages from conda-forge: python -m harness.conda FOLDER PACKAGE..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def create(folder: str, packages: list[str]) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # rattler's threads can crash an interpreter that shuts down in the usual way
