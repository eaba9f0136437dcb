#!/bin/sh
# Installs packages, by name or by file, with what they need. Options go to apt-get.
set -eu
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
