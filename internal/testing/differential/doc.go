// Package differential holds a seeded test that compares views and database
// objects with the database's own answers, on SQLite and on PostgreSQL. A seed
// draws the settings, the tables, the queries and the transactions.
package differential
