"""All SQL: the tables, the two databases and the queries."""
