package script

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bondkqml/bond/object"
)

// MaxSource bounds the bytes of a behaviour.
const MaxSource = 64 << 10

const fileName = "behaviour"

// Steps and memory are bounded, so nothing is gained by forbidding these.
var dialect = &syntax.FileOptions{
	Set:             true,
	While:           true,
	TopLevelControl: true,
	GlobalReassign:  true,
	Recursion:       true,
}

// Hash names a behaviour.
func Hash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return hex.EncodeToString(sum[:])
}

// Check finds what is wrong with a behaviour without running it.
func Check(source string) *Fault {
	_, fault := compile(source)
	return fault
}

func compile(source string) (*starlark.Program, *Fault) {
	if len(source) > MaxSource {
		return nil, limitFault("the behaviour is too long: the limit is %d bytes", MaxSource)
	}
	lines := strings.Split(source, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) {
			return nil, &Fault{
				Code:    object.ErrBadArgument,
				Comment: "this line has bytes that are not UTF-8; save the file as UTF-8",
				Line:    i + 1,
			}
		}
		// Starlark would take a NUL for the end of the file.
		if strings.Contains(line, "\x00") {
			return nil, &Fault{
				Code:    object.ErrBadArgument,
				Comment: "this line has a NUL character; remove it",
				Line:    i + 1,
			}
		}
	}
	file, program, err := starlark.SourceProgramOptions(dialect, fileName, source, predeclared.Has)
	if err != nil {
		return nil, syntaxFault(err, lines)
	}
	for _, statement := range file.Stmts {
		switch s := statement.(type) {
		case *syntax.LoadStmt:
			return nil, &Fault{
				Code:    object.ErrDenied,
				Comment: "a behaviour can load nothing",
				Line:    int(s.Load.Line),
			}
		case *syntax.DefStmt:
			if name := s.Name.Name; strings.HasPrefix(name, "on_") && name != OnServer && name != OnSubscriber {
				return nil, &Fault{
					Code:    object.ErrBadArgument,
					Comment: fmt.Sprintf("nothing calls %s: the hooks are %s and %s", name, OnServer, OnSubscriber),
					Line:    int(s.Def.Line),
				}
			}
		}
	}
	return program, nil
}

func syntaxFault(err error, lines []string) *Fault {
	if all, ok := errors.AsType[resolve.ErrorList](err); ok {
		return &Fault{Code: object.ErrBadArgument, Comment: all[0].Msg, Line: int(all[0].Pos.Line)}
	}
	e, ok := errors.AsType[syntax.Error](err)
	if !ok {
		return &Fault{Code: object.ErrBadArgument, Comment: err.Error()}
	}
	fault := &Fault{Code: object.ErrBadArgument, Comment: "syntax error: " + e.Msg, Line: int(e.Pos.Line)}
	if isAfterNewline(e.Pos, lines) {
		fault.Line--
		return fault
	}
	switch characterAt(lines, e.Pos) {
	case '“', '”', '‘', '’':
		fault.Comment = `syntax error: curly quotes do not make a string; use straight ones (")`
	case '\u00a0':
		fault.Comment = "syntax error: a no-break space; use an ordinary one"
	}
	return fault
}

// isAfterNewline reports whether a syntax error belongs to the line before its position. The parser
// places an unexpected newline at the start of the next line. Such an error stays where it is if
// that line is moved down, and any other moves with it.
func isAfterNewline(at syntax.Position, lines []string) bool {
	if at.Col != 1 || at.Line < 2 || int(at.Line) > len(lines) {
		return false
	}
	moved := slices.Insert(slices.Clone(lines), int(at.Line)-1, "")
	_, err := dialect.Parse(fileName, strings.Join(moved, "\n"), 0)
	again, ok := errors.AsType[syntax.Error](err)
	return ok && again.Pos.Line == at.Line
}

// characterAt returns 0 for a position that is outside the lines.
func characterAt(lines []string, at syntax.Position) rune {
	if at.Line < 1 || int(at.Line) > len(lines) {
		return 0
	}
	line := []rune(lines[at.Line-1])
	if at.Col < 1 || int(at.Col) > len(line) {
		return 0
	}
	return line[at.Col-1]
}

func limitFault(format string, args ...any) *Fault {
	return &Fault{Code: object.ErrLimit, Comment: fmt.Sprintf(format, args...)}
}

// FaultOf returns any error as a fault that is short enough to send.
func FaultOf(err error) *Fault {
	fault := &Fault{Code: object.ErrFailed, Comment: strings.ToValidUTF8(fmt.Sprintf("%.500s", err.Error()), "?")}
	if code, ok := errors.AsType[object.Code](err); ok {
		fault.Code = code
	}
	if inner, ok := errors.AsType[*Fault](err); ok {
		fault.Line = inner.Line
	}
	if e, ok := errors.AsType[*starlark.EvalError](err); ok {
		for _, frame := range e.CallStack {
			if frame.Pos.Filename() == fileName && frame.Pos.Line > 0 {
				fault.Line = int(frame.Pos.Line)
			}
		}
	}
	return fault
}
