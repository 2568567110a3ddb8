// Package tripslog handles facilitator.log, in the format of the TRIPS
// Facilitator. It looks like XML, but nothing in it is escaped.
package tripslog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// FileName is the log's name within its folder.
const FileName = "facilitator.log"

// These are the forms of the time and the date in a log's header.
const (
	clockLayout = "3:04 PM"
	dateLayout  = "1/2/06"
)

// A Writer writes one log. Each entry goes out at once, so that a crash loses
// none. It is not safe for concurrent use.
type Writer struct {
	file   *os.File
	opened time.Time
}

// Create starts a log in dir, in place of any that is there. Only its owner
// can read it, as it holds whole messages with their secrets.
func Create(dir string) (*Writer, error) {
	path := filepath.Join(dir, FileName)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if err := makePrivate(file); err != nil {
		_ = file.Close() // Nothing was written.
		return nil, err
	}
	w := &Writer{file, time.Now()}
	return w, w.printf("<LOG TIME=\"%s\" DATE=\"%s\" FILE=\"%s\">\n\n", w.opened.Format(clockLayout), w.opened.Format(dateLayout), path)
}

// makePrivate is for a file that was there before, and so has kept its mode. It
// leaves a device or a pipe alone.
func makePrivate(file *os.File) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	return file.Chmod(0o600)
}

// Received records a message from the named client.
func (w *Writer) Received(from, message string) error {
	return w.printf("<R %s>\n%s\n</R>\n", w.attributes("S", from), message)
}

// Sent records a message to the named client.
func (w *Writer) Sent(to, message string) error {
	return w.printf("<S %s>\n%s\n</S>\n", w.attributes("R", to), message)
}

// Malformed records a syntax error in what the named client sent.
func (w *Writer) Malformed(from string, fault error) error {
	return w.printf("<ERROR %s>\n%s\n</ERROR>\n\n", w.attributes("S", from), oneLine.Replace(fault.Error()))
}

// Exited records that the named client has gone.
func (w *Writer) Exited(who string) error { return w.printf("<EXIT %s />\n\n", w.attributes("S", who)) }

// Close ends the log.
func (w *Writer) Close() error {
	_ = w.printf("</LOG>\n") // The entries have reported any trouble.
	return w.file.Close()
}

var oneLine = strings.NewReplacer("\n", " ", "\r", " ", `"`, "'", "</", "< /")

func (w *Writer) attributes(key, name string) string {
	d := time.Since(w.opened)
	return fmt.Sprintf(`T="%02d:%02d:%02d.%02d" %s="%s"`,
		d/time.Hour, d/time.Minute%60, d/time.Second%60, d/(10*time.Millisecond)%100, key, oneLine.Replace(name))
}

func (w *Writer) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(w.file, format, args...)
	return err
}

// Move closes the log and returns a new one in dir. If that cannot be made, w
// stays open.
func (w *Writer) Move(dir string) (*Writer, error) {
	next, err := Create(dir)
	if err != nil {
		return nil, err
	}
	was, _ := w.file.Stat()
	if now, _ := next.file.Stat(); os.SameFile(was, now) {
		return next, w.file.Close()
	}
	return next, w.Close()
}
