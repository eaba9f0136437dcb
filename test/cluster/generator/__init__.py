"""Generates statements from a grammar, and compares their results with and without the indexes.

schema, spaces          the tables, and the kinds of vector in them
draft                   one case's random choices and parameters
expressions             scores, conditions and query vectors, to any depth
typed_conditions        conditions on a filter column of each type
searches, joins, groups, guards, writes, table_functions
                        the statements that those expressions stand in
carriers                how a statement is sent: prepared, by a cursor, from PL/pgSQL
settings                what the session sets first
cases                   puts those together, from a seed and a number
oracle                  runs a case both ways, and judges it
"""
