\echo Use "ALTER EXTENSION pgexact UPDATE" to load this file. \quit

-- pgexact_resident has called pgexact_resident_indexes() since 0.2.0.
DROP FUNCTION pgexact_resident_rows();
