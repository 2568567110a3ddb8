package main

import (
	"bufio"
	_ "embed"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/base/child"
)

//go:embed worker.toml
var workerConfig []byte

// workerVariable tells a copy of this program to be bondexec serve.
const workerVariable = "PIPELINE_EXAMPLE_WORKER"

func serveIfWorker() bool {
	if os.Getenv(workerVariable) == "" {
		return false
	}
	bond.Main()
	return true
}

type workers map[string]*child.Process

// startWorkers returns once each is listening.
func startWorkers(dir, hub string, names ...string) workers {
	all := workers{}
	config := filepath.Join(dir, "worker.toml")
	must(0, os.WriteFile(config, workerConfig, 0o600))
	for _, name := range names {
		said, says, err := os.Pipe()
		must(0, err)
		cmd := exec.Command(must(os.Executable()), "--config", config, "--name", name, "--directory", hub)
		cmd.Env = append(os.Environ(), workerVariable+"=1")
		cmd.Stderr = says
		all[name] = must(child.Start(cmd))
		must(0, says.Close())
		lines := bufio.NewScanner(said)
		for last := ""; !strings.HasPrefix(last, "listening on"); last = lines.Text() {
			if !lines.Scan() {
				log.Fatalf("%s did not start: %s", name, last)
			}
		}
		go func() { // until the worker ends
			defer said.Close()
			for lines.Scan() { // its log is of no interest here
			}
		}()
	}
	return all
}

func (w workers) kill(name string) {
	must(0, w[name].Signal("KILL"))
	<-w[name].Done()
}

func (w workers) stop() {
	for _, p := range w {
		p.Stop()
	}
}
