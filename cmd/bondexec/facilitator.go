package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/syntax/textfile"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// scanPorts is how many ports -scan tries.
const scanPorts = 100

func facilitatorCommand() *cli.Command {
	return &cli.Command{
		Name:  "facilitator",
		Usage: "stand in for the TRIPS Facilitator, with its flags, log and standard input",
		Description: "Window flags, and any others that it does not know, are ignored.\n\n" +
			"Example:\n  bondexec facilitator -port 6200 < startup.kqml",
		// These flags take one dash and always a value. They are listed only for --help.
		SkipFlagParsing: true,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "port", Value: "6200", Usage: "`N` of the port; 0 picks one"},
			&cli.StringFlag{Name: "scan", Value: "false", Usage: "`BOOL`: if the port is taken, try the next 99"},
			&cli.StringFlag{Name: "log", Value: "true", Usage: "`BOOL`: write facilitator.log"},
			&cli.StringFlag{Name: "debug", Value: "false", Usage: "`BOOL`: log closed links and dead letters"},
			&cli.StringFlag{Name: "host", Value: "127.0.0.1", Usage: "`ADDRESS` to listen on"},
			&cli.StringFlag{Name: "message-size", Value: strconv.Itoa(kqml.DefaultMaxSize), Usage: "`BYTES` in the largest message"},
			&cli.BoolFlag{Name: "insecure", Usage: "allow an address other than loopback"},
			&cli.BoolFlag{Name: "allow-control", Usage: "obey start-module, chdir and exit from any client"},
		},
		Action: runFacilitator,
	}
}

// tripsFlags reads flags as TRIPS does. The names come without their dashes.
func tripsFlags(args []string) (map[string]string, error) {
	flags := map[string]string{"port": "6200", "log": "true", "host": "127.0.0.1", "message-size": strconv.Itoa(kqml.DefaultMaxSize)}
	for i := 0; i < len(args); i++ {
		name, value, joined := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		switch {
		case !strings.HasPrefix(args[i], "-"):
			// This is the value of a flag that is ignored.
		case joined:
			flags[name] = value
		case slices.Contains([]string{"insecure", "allow-control", "help", "h"}, name):
			flags[name] = "true"
		case !slices.Contains([]string{"port", "scan", "log", "debug", "host", "message-size", "title", "geometry", "display"}, name):
		case i+1 == len(args):
			return nil, cmdline.Usagef("%s needs a value", args[i])
		default:
			i++
			flags[name] = args[i]
		}
	}
	return flags, nil
}

func isTrue(value string) bool {
	return slices.Contains([]string{"true", "t", "yes", "1"}, strings.ToLower(value))
}

func runFacilitator(c *cli.Context) error {
	flags, err := tripsFlags(c.Args().Slice())
	if err != nil {
		return err
	}
	if isTrue(flags["help"]) || isTrue(flags["h"]) {
		return cli.ShowCommandHelp(c.Lineage()[1], c.Command.Name)
	}
	exe, err := listenAsFacilitator(flags)
	if err != nil {
		return err
	}
	defer exe.Close()
	exit := cmdline.NewExit()
	config := facilitator.Config{
		AllowControl:      isTrue(flags["allow-control"]),
		AllowLoopbackExit: true,
		Exit:              exit.With,
		Output:            os.Stdout,
	}
	if isTrue(flags["log"]) {
		config.LogDir = "."
	}
	f, err := facilitator.Host(exe, config)
	if err != nil {
		return err
	}
	exe.Accept()
	address, _ := transport.Parse(exe.URLs()[0])
	fmt.Fprintln(os.Stderr, "facilitator: listening on port", address.Port)
	if err := f.Console(console(exe.Limits().MessageSize)); err != nil {
		return err
	}
	return exit.Await(c.Context, exe)
}

func listenAsFacilitator(flags map[string]string) (*object.Executable, error) {
	port, err := strconv.ParseUint(flags["port"], 10, 16)
	if err != nil {
		return nil, cmdline.Usagef("-port %q is not a number from 0 to 65535", flags["port"])
	}
	limits, err := limitsFor(flags["message-size"])
	if err != nil {
		return nil, err
	}
	config := object.Config{Hold: true, Limits: limits, Insecure: isTrue(flags["insecure"]), Logger: cmdline.Logger(slog.LevelInfo)}
	if isTrue(flags["debug"]) {
		config.Logger = cmdline.Logger(slog.LevelDebug)
	}
	for last := min(port+scanPorts-1, 65535); ; port++ {
		config.Listen = []string{net.JoinHostPort(flags["host"], strconv.FormatUint(port, 10))}
		exe, err := object.Start(config)
		if !errors.Is(err, syscall.EADDRINUSE) || !isTrue(flags["scan"]) || port == last {
			return exe, err
		}
	}
}

// limitsFor returns the limits for a value of -message-size. Above the default size,
// queues and memory grow in proportion, or such a message would find no room.
func limitsFor(messageSize string) (object.Limits, error) {
	const (
		queueFactor  = 2
		memoryFactor = 32
		largest      = min(1<<30, math.MaxInt/memoryFactor)
		smallest     = 1 << 10 // An error message has to fit.
	)
	size, err := strconv.Atoi(messageSize)
	if err != nil || size < smallest || size > largest {
		return object.Limits{}, cmdline.Usagef("-message-size %q is not a number of bytes from %d to %d", messageSize, smallest, largest)
	}
	limits := object.Limits{MessageSize: size}
	if size > kqml.DefaultMaxSize {
		limits.Queue = queueFactor * size
		limits.Memory = memoryFactor * size
	}
	return limits, nil
}

// console joins standard input, read as a file of messages, with standard error.
// Reading it cannot be interrupted, so that goroutine ends with the process.
func console(messageSize int) io.ReadWriteCloser {
	in, feed := io.Pipe()
	go func() {
		defer feed.Close()
		messages := kqml.NewFileReader(os.Stdin)
		messages.MaxSize = messageSize
		// Faults in a message are reported as they are met.
		err := eachMessageOf("<stdin>", messages, nil, kqml.NewWriter(feed).Write)
		if errors.Is(err, textfile.ErrUnmarked) {
			fmt.Fprintln(os.Stderr, err)
		}
	}()
	return struct {
		io.ReadCloser
		io.Writer
	}{in, cmdline.Safe(os.Stderr)}
}
