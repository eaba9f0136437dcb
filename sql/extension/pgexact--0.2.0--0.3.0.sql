\echo Use "ALTER EXTENSION pgexact UPDATE" to load this file. \quit
