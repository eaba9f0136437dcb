#!/bin/sh
# Runs once, when the image makes a new cluster.
set -eu
psql -X -v ON_ERROR_STOP=1 -U "${POSTGRES_USER:-postgres}" -d "${POSTGRES_DB:-postgres}" <<'SQL'
CREATE EXTENSION IF NOT EXISTS pgexact;
SELECT 'CREATE EXTENSION IF NOT EXISTS pgexact_vector CASCADE'
  FROM pg_available_extensions WHERE name = 'vector' \gexec
SQL
