//go:build unix

package cmdline_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/testing/is"
)

// stopSlowly is a process that logs while it stops, and has finished when its input ends.
func stopSlowly() {
	ctx, _ := cmdline.UntilSignal(context.Background(), syscall.SIGTERM) // a signal may come until the very end
	fmt.Println("ready")
	<-ctx.Done()
	fmt.Fprintln(os.Stderr, "a line of the log")
	fmt.Println("terminated:", cmdline.Terminated(ctx))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestNeitherASecondHangUpNorAClosedLogCutsAStopShort(t *testing.T) {
	const asChild = "BOND_TEST_STOP"
	if os.Getenv(asChild) != "" {
		stopSlowly()
		return
	}
	// The child must not inherit an ignored SIGHUP, as it would if the tests ran under nohup.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	defer signal.Stop(caught)

	child := exec.CommandContext(t.Context(), is.Must(os.Executable()), "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), asChild+"=1")
	input := is.Must(child.StdinPipe())
	output := bufio.NewReader(is.Must(child.StdoutPipe()))
	log := is.Must(child.StderrPipe())
	is.OK(t, child.Start())
	is.OK(t, log.Close())
	for _, want := range []string{"ready\n", "terminated: true\n"} {
		line, _ := output.ReadString('\n')
		is.Equal(t, line, want)
		is.OK(t, child.Process.Signal(syscall.SIGHUP))
	}
	is.OK(t, input.Close())
	is.OK(t, child.Wait())
}
