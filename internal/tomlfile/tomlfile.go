// Package tomlfile reads TOML files as people save them, and says where they
// are wrong.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/bondkqml/bond/internal/textfile"
)

const maxSize = 16 << 20

// Read decodes a file into the struct that target points to. An unknown key is
// an error. Errors begin with file:line, and quote no value, which may be secret.
func Read(path string, target any) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), maxSize+1))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	} else if len(text) > maxSize {
		return fmt.Errorf("%s is too large: the limit is %d bytes", path, maxSize)
	}
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) {
			return fmt.Errorf("%s:%d: the text is not UTF-8; save the file as that", path, i+1)
		}
	}
	err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(target)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		var all []error
		for _, e := range unknown.Errors {
			line, _ := e.Position()
			all = append(all, fmt.Errorf("%s:%d: unknown key %s", path, line, strings.Join(e.Key(), ".")))
		}
		return errors.Join(all...)
	} else if fault, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := fault.Position()
		return fmt.Errorf("%s:%d:%d: %s", path, line, column, explain(fault, lines[min(max(line, 1), len(lines))-1]))
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

var mismatch = regexp.MustCompile(`^cannot (?:decode|store) (?:TOML |a )?([a-z ]+?) (?:into|in) .*?(\S+)$`)

func explain(fault *toml.DecodeError, line string) string {
	cause := strings.TrimPrefix(fault.Error(), "toml: ")
	switch m := mismatch.FindStringSubmatch(cause); {
	case m != nil:
		return fmt.Sprintf("expected %s, found a TOML %s", expected(m[2]), m[1])
	case strings.ContainsAny(line, "“”‘’"):
		return `curly quotes: use straight ones (")`
	case strings.Contains(line, "\u00a0"):
		return "a no-break space: use an ordinary one"
	}
	return cause
}

// expected puts the name of a Go type in the words of someone who writes TOML.
func expected(goType string) string {
	switch {
	case goType == "bool":
		return "true or false"
	case goType == "[]string" || strings.HasSuffix(goType, ".url"):
		return `a list, such as ["text"]`
	case strings.HasPrefix(goType, "[]"):
		return "tables, each under [[two brackets]]"
	case goType == "string":
		return "text in quotes"
	case strings.HasPrefix(goType, "int"):
		return "a whole number"
	case goType == "float64":
		return "a number"
	}
	return "a table"
}
