package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/subprotocol/security"
)

func keysCommand() *cli.Command {
	dir := &cli.StringFlag{Name: "authority", Value: "authority", Usage: "the authority's `DIR`"}
	life := &cli.DurationFlag{Name: "lifetime", Value: 365 * 24 * time.Hour, DefaultText: "8760h, a year", Usage: "the key expires after this `LONG`"}
	out := func(name string) cli.Flag {
		return &cli.StringFlag{Name: "out", Usage: "write to `FILE`", DefaultText: name}
	}
	return &cli.Command{
		Name: "keys", Usage: "set up trust: make an authority, and issue and revoke keys",
		Description: "Example:\n  bondexec keys init\n  bondexec keys new alpha\n  bondexec keys new ann",
		Action:      cmdline.NeedSubcommand,
		Subcommands: []*cli.Command{
			{
				Name: "init", Usage: "make an authority", Action: initAuthority,
				Description: "Example:\n  bondexec keys init --url tls://127.0.0.1:6200",
				Flags:       []cli.Flag{dir, &cli.StringFlag{Name: "url", Value: cmdline.DefaultSecureURL, Usage: "the `URL` at which others will reach it"}},
			},
			{
				Name: "new", ArgsUsage: "NAME", Usage: "issue a key", Action: atAuthority(1, issueKey),
				Description: "Example:\n  bondexec keys new ann --lifetime 720h",
				Flags:       []cli.Flag{dir, life, out("NAME.key")},
			},
			{
				Name: "token", ArgsUsage: "NAME", Usage: "issue an identity as a bearer token, for the HTTP and MCP gateways", Action: atAuthority(1, issueToken),
				Description: "Example:\n  bondexec keys token assistant --lifetime 720h",
				Flags:       []cli.Flag{dir, life},
			},
			{
				Name: "invite", ArgsUsage: "NAME", Usage: "let another machine make a key, within an hour", Action: atAuthority(1, inviteKey),
				Description: "Example:\n  bondexec keys invite beta",
				Flags:       []cli.Flag{dir, life, out("NAME.invitation")},
			},
			{
				Name: "join", ArgsUsage: "INVITATION", Usage: "make a key here, and publish its public half", Action: joinKey,
				Description: "Example:\n  bondexec keys join beta.invitation",
				Flags:       []cli.Flag{out("NAME.key")},
			},
			{
				Name: "renew", ArgsUsage: "KEY-FILE", Usage: "replace a key that is still good with a new one", Action: renewKey,
				Description: "Example:\n  bondexec keys renew ann.key",
			},
			{
				Name: "revoke", ArgsUsage: "NAME", Usage: "end a key, and close its links", Action: atAuthority(1, revokeKey),
				Description: "Example:\n  bondexec keys revoke ann",
				Flags:       []cli.Flag{dir},
			},
			{
				Name: "list", Usage: "list the identities", Action: atAuthority(0, listKeys),
				Description: "Example:\n  bondexec keys list --json",
				Flags:       []cli.Flag{dir, &cli.BoolFlag{Name: "json", Usage: "print JSON"}},
			},
		},
	}
}

func initAuthority(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	if err := keys.CheckAuthority(c.String("url")); err != nil {
		return cmdline.Usagef("--url: %v", err)
	}
	dir := c.String("authority")
	if _, err := security.CreateAuthority(dir, c.String("url")); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "made an authority in %s; serve it at %s with bondexec serve --authority %[1]s\n", dir, c.String("url"))
	return nil
}

func atAuthority(arguments int, action func(*cli.Context, *security.Authority) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := wantArgs(c, arguments, arguments); err != nil {
			return err
		}
		if c.IsSet("lifetime") && c.Duration("lifetime") < time.Second {
			return cmdline.Usagef("--lifetime must be a second or more")
		}
		a, err := security.OpenAuthority(c.String("authority"))
		if err != nil {
			return err
		}
		return action(c, a)
	}
}

// writeNew has a secret made and saved. It first sees that the file can be
// written, as making the secret changes the authority.
func writeNew(c *cli.Context, name, extension string, make func(path string) error) error {
	name, err := keys.CheckName(name)
	if err != nil {
		return cmdline.Usagef("%v", err)
	}
	path := cmp.Or(c.String("out"), name+extension)
	if _, err := os.Lstat(path); err == nil {
		return cmdline.Advise(fmt.Errorf("%s exists, and is left as it is", path), "move it away, or name another file with --out")
	}
	if err := checkWritable(path); err != nil {
		return err
	}
	if err := make(path); err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmdline.Stdout(c.Context), path)
	return err
}

func checkWritable(path string) error {
	probe, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func issueKey(c *cli.Context, a *security.Authority) error {
	return writeNew(c, c.Args().First(), ".key", func(path string) error {
		key, err := a.Issue(c.Args().First(), c.Duration("lifetime"))
		if err != nil {
			return err
		}
		return key.Save(path)
	})
}

func issueToken(c *cli.Context, a *security.Authority) error {
	token, err := a.IssueToken(c.Args().First(), c.Duration("lifetime"))
	if err == nil {
		_, err = fmt.Fprintln(cmdline.Stdout(c.Context), token)
	}
	return err
}

func inviteKey(c *cli.Context, a *security.Authority) error {
	return writeNew(c, c.Args().First(), ".invitation", func(path string) error {
		own, err := keys.Load(filepath.Join(c.String("authority"), "authority.key"))
		if err != nil {
			return err
		}
		invitation := keys.File{Name: fold.Case(c.Args().First()), Authority: own.Authority, AuthorityKey: own.AuthorityKey}
		if invitation.Token, err = a.Invite(invitation.Name, c.Duration("lifetime")); err != nil {
			return err
		}
		return invitation.Save(path, false)
	})
}

// trustIn loads the file that is the command's argument.
func trustIn(c *cli.Context) (*security.Trust, error) {
	if err := wantArgs(c, 1, 1); err != nil {
		return nil, err
	}
	key, err := security.LoadKey(c.Args().First())
	if err != nil {
		return nil, err
	}
	return security.New(security.Config{Key: key})
}

func joinKey(c *cli.Context) error {
	trust, err := trustIn(c)
	if err != nil {
		return err
	}
	invitation, err := keys.Load(c.Args().First())
	if err != nil || invitation.Token == "" {
		return cmp.Or(err, fmt.Errorf("%s is no invitation: make one with bondexec keys invite", c.Args().First()))
	}
	return writeNew(c, invitation.Name, ".key", func(path string) error {
		key, err := trust.Join(c.Context, invitation.Name, invitation.Token)
		if err != nil {
			return err
		}
		return key.Save(path)
	})
}

func renewKey(c *cli.Context) error {
	trust, err := trustIn(c)
	if err := cmp.Or(err, checkWritable(c.Args().First())); err != nil {
		return err
	}
	key, err := trust.Renew(c.Context)
	if err != nil {
		return err
	}
	return key.Replace(c.Args().First())
}

func revokeKey(c *cli.Context, a *security.Authority) error { return a.Revoke(c.Args().First()) }

func listKeys(c *cli.Context, a *security.Authority) error {
	all, unreadable := a.List()
	if c.Bool("json") {
		list := append([]security.Registration{}, all...) // JSON must show an empty list as [], not as null.
		return errors.Join(cmdline.PrintJSON(cmdline.Stdout(c.Context), list), unreadable)
	}
	table := tabwriter.NewWriter(cmdline.Stdout(c.Context), 0, 0, 2, ' ', 0)
	for _, r := range all {
		state := "good until"
		if r.Revoked {
			state = "revoked; was good until"
		} else if time.Now().After(r.Expires) {
			state = "expired"
		}
		fmt.Fprintf(table, "%s\t%s %s", r.Name, state, r.Expires.Format(time.RFC3339))
		if r.Starter != "" {
			fmt.Fprintf(table, "\tstarted by %s", r.Starter)
		}
		fmt.Fprintln(table)
	}
	return errors.Join(table.Flush(), unreadable)
}
