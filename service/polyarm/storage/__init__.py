"""All SQL: the tables, the two databases, the queries and the migration runner."""
