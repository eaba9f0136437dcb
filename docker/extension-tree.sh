#!/bin/sh
# Lays an installed pgexact out as an extension image, which PostgreSQL 18 can use from any folder.
#
#   extension-tree.sh PKGLIBDIR SHAREDIR TARGET
set -eu
umask 022
mkdir -p "$3/lib" "$3/share/extension" "$3/system"
cp "$1/pgexact.so" "$1/pgexact-worker" "$3/lib"
cp "$2"/extension/pgexact* "$3/share/extension"
# The one shared library of pgexact's that a server's image lacks.
cp "$(ldd "$1/pgexact-worker" | awk '/libhwy\./ { print $3 }')" "$3/system"
