package textfile_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/syntax/textfile"
	"github.com/bondkqml/bond/internal/testing/is"
)

func read(r io.Reader) string {
	text, err := io.ReadAll(textfile.NewReader(r))
	if err != nil {
		return "error: " + err.Error()
	}
	return string(text)
}

func TestUTF16NeedsItsMark(t *testing.T) {
	for _, unmarked := range []string{"(\x00a\x00)\x00", "\x00(\x00a\x00)"} {
		is.Equal(t, read(strings.NewReader(unmarked)), "error: "+textfile.ErrUnmarked.Error())
	}
	const zeroInString = "(a :b \"\x00\")"
	is.Equal(t, read(strings.NewReader(zeroInString)), zeroInString)
}

// Any bytes read the same whole and one by one, and text reads the same in each encoding.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{"a\r\nb\rc\n😀", "\xff\xfea\x00\x00\xd8", "\x00a\x00", "\xef\xbb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		is.Equal(t, read(iotest.OneByteReader(strings.NewReader(text))), read(strings.NewReader(text)))
		if !utf8.ValidString(text) {
			return
		}
		want, marked := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\uFEFF"+text
		is.Equal(t, read(strings.NewReader(marked)), want)
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			is.Equal(t, read(bytes.NewReader(is.Must(binary.Append(nil, order, utf16.Encode([]rune(marked)))))), want)
		}
	})
}
