package trace

import (
	"bytes"
	"io"
	"iter"
	"regexp"

	"github.com/bondkqml/bond/internal/syntax/frame"
	"github.com/bondkqml/bond/internal/syntax/textfile"
)

// decode returns the text of a file. In one that is as Bond wrote it, a carriage return
// is part of a message, and so must not be taken for the end of a line.
func decode(data []byte) ([]byte, error) {
	if isAsWritten(data) {
		return data, nil
	}
	return io.ReadAll(textfile.NewReader(bytes.NewReader(data)))
}

var logTagBeforeReturn = regexp.MustCompile(`(?m)^</?(LOG|R|S|ERROR|EXIT)\b.*>\r`)

// isAsWritten reports whether a file starts as Bond's files do, is not UTF-16, and ends
// none of its own lines with a carriage return.
func isAsWritten(data []byte) bool {
	if len(data) < 2 || data[1] == 0 {
		return false
	}
	if data[0] == '<' {
		return !logTagBeforeReturn.Match(data)
	}
	for part := range betweenMessages(data) {
		if bytes.ContainsRune(part, '\r') {
			return false
		}
	}
	return data[0] == '('
}

// blankComments overwrites the ; comments between messages with spaces.
func blankComments(text []byte) {
	for part := range betweenMessages(text) {
		if part[0] == ';' {
			copy(part, bytes.Repeat([]byte(" "), len(part)))
		}
	}
}

// betweenMessages yields each comment, and each other byte that is outside a message.
func betweenMessages(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := text; len(rest) > 0; {
			part := rest[:1]
			switch rest[0] {
			case '(':
				size, _ := new(frame.Scanner).Scan(rest)
				rest = rest[size:]
				continue
			case ';':
				part, _, _ = bytes.Cut(rest, []byte("\n"))
			}
			rest = rest[len(part):]
			if !yield(part) {
				return
			}
		}
	}
}
