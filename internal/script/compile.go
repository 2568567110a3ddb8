package script

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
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
var dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, Recursion: true}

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
			return nil, &Fault{object.ErrBadArgument, "this line has bytes that are not UTF-8; save the file as UTF-8", i + 1}
		}
	}
	file, program, err := starlark.SourceProgramOptions(dialect, fileName, source, predeclared.Has)
	if err != nil {
		return nil, syntaxFault(err, lines)
	}
	for _, statement := range file.Stmts {
		switch s := statement.(type) {
		case *syntax.LoadStmt:
			return nil, &Fault{object.ErrDenied, "a behaviour can load nothing", int(s.Load.Line)}
		case *syntax.DefStmt:
			if name := s.Name.Name; strings.HasPrefix(name, "on_") && name != OnServer && name != OnSubscriber {
				return nil, &Fault{object.ErrBadArgument, fmt.Sprintf("nothing calls %s: the hooks are %s and %s", name, OnServer, OnSubscriber), int(s.Def.Line)}
			}
		}
	}
	return program, nil
}

func syntaxFault(err error, lines []string) *Fault {
	fault := &Fault{Code: object.ErrBadArgument, Comment: err.Error()}
	if e, ok := errors.AsType[syntax.Error](err); ok {
		fault.Comment, fault.Line = "syntax error: "+e.Msg, int(e.Pos.Line)
		if strings.HasPrefix(e.Msg, "got newline") && e.Pos.Col == 1 { // the parser is past it
			fault.Line--
		}
	} else if all, ok := errors.AsType[resolve.ErrorList](err); ok {
		fault.Comment, fault.Line = all[0].Msg, int(all[0].Pos.Line)
	}
	if fault.Line > 0 && fault.Line <= len(lines) && strings.Contains(fault.Comment, "unexpected input") {
		if line := lines[fault.Line-1]; strings.ContainsAny(line, "“”‘’") {
			fault.Comment = `syntax error: curly quotes do not make a string; use straight ones (")`
		} else if strings.Contains(line, "\u00a0") {
			fault.Comment = "syntax error: a no-break space; use an ordinary one"
		}
	}
	return fault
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
