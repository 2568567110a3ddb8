package core

import "strings"

// HasMadeUpName reports whether nobody has named the executable, so that it may have another name
// when it next starts.
func (e *Executable) HasMadeUpName() bool { return strings.HasPrefix(e.name, madeUpPrefix) }
