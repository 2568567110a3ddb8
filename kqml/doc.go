// Package kqml reads and writes KQML, and converts it to and from Go values.
//
// A [Value] is a word, a string, a list or a quotation. A [Message] is a list
// made of a verb and parameters:
//
//	(ask-one :receiver counter :reply-with q :content (get value))
//
// Both are immutable and are held as their canonical text: one line, single
// spaces, every word spelled as it was read. So they are cheap to pass on, safe
// to share between goroutines, comparable with ==, and always well formed.
// Picking a part out of a list scans it; range over [Value.Items] instead of
// calling [Value.At] in a loop.
//
// A [Reader] cuts messages out of a stream and survives malformed ones. A
// [Writer] prints them. [Marshal] and [Unmarshal] work as in encoding/json.
//
// The reader is tolerant. A word is any run of characters other than white
// space and ( ) " ' ` #, and may hold |piped text|. Numbers, dots and
// semicolons are words. In a string a backslash makes the next character
// literal, and #3"abc is a string of three characters.
package kqml
