// Package tomlfile reads TOML files as people save them, and says where they
// are wrong.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/bondkqml/bond/internal/syntax/textfile"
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
	}
	if len(text) > maxSize {
		return fmt.Errorf("%s is too large: the limit is %d bytes", path, maxSize)
	}
	for i, line := range strings.Split(string(text), "\n") {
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
	}
	if fault, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := fault.Position()
		return fmt.Errorf("%s:%d:%d: %s", path, line, column, explain(fault, text, target))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// explain says what is wrong at the place that fault names, in the words of someone who writes TOML.
func explain(fault *toml.DecodeError, text []byte, target any) string {
	if mismatch, ok := mismatchAt(fault.Key(), text, target); ok {
		return mismatch
	}
	number, _ := fault.Position()
	lines := strings.Split(string(text), "\n")
	line := lines[min(max(number, 1), len(lines))-1]
	switch {
	case strings.ContainsAny(line, "“”‘’"):
		return `curly quotes: use straight ones (")`
	case strings.Contains(line, "\u00a0"):
		return "a no-break space: use an ordinary one"
	}
	return strings.TrimPrefix(fault.Error(), "toml: ")
}
