#!/bin/sh
# Succeeds if the server takes connections and its worker, if it has started one, computes correctly.
set -eu
pg_isready -q -U "${POSTGRES_USER:-postgres}"
# Docker runs this as root, and the worker talks only to the server's own user.
if [ "$(id -u)" = 0 ]; then
  set -- setpriv --reuid="$(stat -c %u "$PGDATA")" --regid="$(stat -c %g "$PGDATA")" --clear-groups
fi
exec "$@" pgexact-worker --check
