package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

func submitCommand() *cli.Command {
	return &cli.Command{
		Name: "submit", ArgsUsage: "FILE",
		Usage: "have a scheduler carry out a contract, and show its progress",
		Description: "FILE, or - for standard input, holds (contract :name NAME) and then each (task ...). Progress goes to standard\n" +
			"error, and at the end (TASK ANSWER) for each task to standard output. Ctrl-C cancels the contract.\n\n" +
			"Example:\n  bondexec submit report.kqml",
		Flags: clientFlags(
			&cli.StringFlag{Name: "scheduler", Value: scheduling.Name, Usage: "`NAME` of the scheduler"},
			&cli.BoolFlag{Name: "detach", Usage: "print the contract's id, and leave it running"},
			&cli.StringFlag{Name: "follow", Usage: "in place of FILE, show the contract with this `ID`"}),
		Before: func(c *cli.Context) error {
			if c.IsSet("follow") {
				return wantArgs(c, 0, 0)
			}
			return wantArgs(c, 1, 1)
		},
		Action: withClient(0, 1, submit),
	}
}

func submit(c *cli.Context, cl *client) (err error) {
	scheduler := cl.connection.Shadow(c.String("scheduler"))
	ref := scheduling.Ref{ID: kqml.Symbol(c.String("follow"))}
	// This call is not interrupted, so that it leaves no contract that nobody knows of.
	uninterrupted := context.WithoutCancel(c.Context)
	if c.IsSet("follow") {
		return cl.follow(c.Context, scheduler, ref)
	}
	contract, err := readContract(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	if ref, err = scheduling.Submit.Call(uninterrupted, scheduler, contract); err != nil {
		return err
	}
	if c.Bool("detach") {
		return cl.print(kqml.Word(string(ref.ID)))
	}
	fmt.Fprintln(os.Stderr, "accepted as", cmdline.OneLine(string(ref.ID)))
	if err = cl.follow(c.Context, scheduler, ref); err == nil || c.Err() == nil {
		return err
	}
	status, err := scheduling.Cancel.Call(uninterrupted, scheduler, ref)
	if err != nil {
		return cmdline.Advise(fmt.Errorf("interrupted, but %s may still be running: %w", ref.ID, err), "look with bondexec submit --follow %s", ref.ID)
	}
	return cmdline.Advise(fmt.Errorf("interrupted: %s is %s", ref.ID, status.State), "with --detach a contract runs on by itself")
}

func readContract(ctx context.Context, path string) (contract scheduling.Contract, err error) {
	err = withFile(ctx, path, func(name string, in io.Reader) error {
		var head struct {
			scheduling.Contract
			Tasks []kqml.Value // Tasks are read one by one, so that an error can name the task.
		}
		err := eachMessage(name, in, nil, func(m kqml.Message) error {
			switch {
			case m.Is("task"):
				head.Tasks = append(head.Tasks, m.Value())
			case !m.Is("contract") || head.Name != "":
				return fmt.Errorf("%s: expected one (contract ...) and its (task ...), found %.60s", name, m)
			default:
				earlier := head.Tasks
				if err := kqml.UnmarshalStrict(m.Value(), &head); err != nil {
					return fmt.Errorf("%s: the contract: %w", name, err)
				}
				if !m.Get("tasks").IsZero() {
					head.Tasks = append(earlier, head.Tasks...)
				}
			}
			return nil
		})
		contract = head.Contract
		if err == nil && contract.Name == "" {
			return fmt.Errorf("%s has no (contract :name NAME)", name)
		}
		contract.Tasks = make([]scheduling.Task, len(head.Tasks))
		for i, task := range head.Tasks {
			if fault := kqml.UnmarshalStrict(task, &contract.Tasks[i]); fault != nil && err == nil {
				err = fmt.Errorf("%s: the task %s: %w", name, cmp.Or(task.Get("name"), kqml.Int(int64(i+1))), fault)
			}
		}
		return err
	})
	return contract, cmdline.Advise(err, "write the contract as docs/scheduling.md shows")
}

// follow prints the answers that there are even if the contract has failed.
func (cl *client) follow(ctx context.Context, scheduler *object.Shadow, ref scheduling.Ref) error {
	for p, err := range scheduling.Follow(ctx, scheduler, ref) {
		if err != nil {
			return err
		}
		if p.Task != "" {
			fmt.Fprintln(os.Stderr, cmdline.OneLine(progressLine(p)))
		}
	}
	status, err := scheduling.AskStatus.Call(ctx, scheduler, ref)
	if err != nil {
		return err
	}
	for _, t := range status.Tasks {
		if t.State != scheduling.Done {
			continue
		}
		result, err := scheduling.AskResult.Call(ctx, scheduler, scheduling.TaskRef{Ref: ref, Task: t.Task})
		if err == nil {
			err = cl.print(kqml.List(kqml.Word(string(t.Task)), result))
		}
		if err != nil {
			return err
		}
	}
	if status.State != scheduling.Done {
		return errors.New(cmp.Or(status.Reason, fmt.Sprintf("%s is %s", ref.ID, status.State)))
	}
	return nil
}

func progressLine(p scheduling.Progress) string {
	line := fmt.Sprintf("[%d/%d] %s %s", p.Done, p.Total, p.Task, p.State)
	if p.Provider != "" && p.State != scheduling.Waiting {
		line += " at " + string(p.Provider)
	}
	if p.Reason != "" {
		line += ": " + p.Reason
	}
	return line
}
