module github.com/bondkqml/bond

go 1.26.0

require (
	github.com/alecthomas/participle/v2 v2.1.4
	pgregory.net/rapid v1.3.0
)
