package bond

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// Main makes the program a server with the flags and the configuration file of
// bondexec serve, and with more kinds. It does not return.
//
// One of the arguments may be a [Config], which is then the base that [Command] takes:
//
//	bond.Main(accounts, orders)
//	bond.Main(bond.Config{Creatable: []string{"account"}, Setup: setup}, accounts, orders)
func Main(kindsAndConfig ...checkpoint.Kind) {
	c := Command(mainConfig(kindsAndConfig))
	name := filepath.Base(os.Args[0])
	example := "Example:\n  " + name + " --listen tcp://127.0.0.1:6200 --data state"
	os.Exit(cmdline.Run(&cli.App{Name: name, Usage: c.Usage, Description: example, Flags: c.Flags, Action: c.Action}, os.Args))
}

// mainArgument lets a [Config] stand among the kinds that [Main] takes. It is always nil.
type mainArgument interface{ checkpoint.Kind }

// mainConfig adds the kinds among the arguments of [Main] to the Config among them, if there is one.
func mainConfig(arguments []checkpoint.Kind) Config {
	var configs []Config
	var kinds []checkpoint.Kind
	for _, argument := range arguments {
		switch given := argument.(type) {
		case Config:
			configs = append(configs, given)
		case *Config:
			configs = append(configs, *given)
		default:
			kinds = append(kinds, given)
		}
	}
	if len(configs) > 1 {
		panic("bond.Main takes at most one Config")
	}
	var config Config
	if len(configs) == 1 {
		config = configs[0]
	}
	config.Store.Kinds = slices.Concat(config.Store.Kinds, kinds)
	return config
}

// Command returns the serve command, for a program that has others too. The file
// that --config names adds to base, and the other flags override both. The
// server runs until the command's context ends.
func Command(base Config) *cli.Command {
	return &cli.Command{
		Name:   "serve",
		Usage:  "run an executable until it is interrupted",
		Flags:  serveFlags(),
		Action: func(c *cli.Context) error { return serve(c, base) },
	}
}

func serve(c *cli.Context, config Config) error {
	if err := checkFlags(c); err != nil {
		return err
	}
	if c.IsSet("config") {
		if err := config.ReadFile(c.String("config")); err != nil {
			return cmdline.Advise(err, "correct the file, whose keys docs/configuration.md lists")
		}
	}
	if err := config.readFlags(c); err != nil {
		return err
	}
	exit := cmdline.NewExit()
	if config.Facilitator.Exit == nil {
		config.Facilitator.Exit = exit.With
	}
	server, err := Start(config)
	if err != nil {
		return err
	}
	deniesAll := config.Trust != nil && len(config.Trust.Allow) == 0 && config.Trust.Authority == nil
	if deniesAll {
		server.Logger().Warn("trust is on and the access list is empty, so everything is denied; add [[trust.allow]] to the configuration")
	}
	for _, url := range server.URLs() {
		fmt.Fprintln(os.Stderr, "listening on", url)
	}
	if server.HTTPURL != "" {
		fmt.Fprintln(os.Stderr, "listening on", server.HTTPURL)
	}
	return exit.Await(c.Context, server.Executable)
}
