\echo Use "ALTER EXTENSION pgexact_vector UPDATE" to load this file. \quit
