package cmdtest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bondkqml/bond/internal/testing/is"
)

// StartOnTerminal is Start with a terminal for standard input and output. The
// function reports whether that echoes, as it did before cmd took it over.
func StartOnTerminal(t *testing.T, cmd *exec.Cmd) (p *Process, echoes func() bool) {
	t.Helper()
	user := is.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	t.Cleanup(func() { _ = user.Close() })
	fd := int(user.Fd())
	is.OK(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	is.OK(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 160}))
	terminal := is.Must(os.OpenFile(fmt.Sprint("/dev/pts/", is.Must(unix.IoctlGetUint32(fd, unix.TIOCGPTN))), os.O_RDWR|syscall.O_NOCTTY, 0))
	defer terminal.Close()
	cmd.Stdin = terminal
	cmd.Stdout = terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	cmd.Env = append(cmd.Environ(), "TERM=xterm", "XDG_CACHE_HOME="+t.TempDir())
	p = Start(t, cmd)
	p.In, p.Out = user, Lines{t, bufio.NewReader(user)}
	return p, func() bool { return is.Must(unix.IoctlGetTermios(fd, unix.TCGETS)).Lflag&unix.ECHO != 0 }
}
