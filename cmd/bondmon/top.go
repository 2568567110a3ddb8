package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gdamore/tcell/v2"
	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/cmdline"
)

func topCommand() *cli.Command {
	return &cli.Command{
		Name:  "top",
		Usage: "show a live table of executables and their busiest objects",
		Description: "Up and down choose an executable, s changes the order, and q quits. Off a terminal it prints\n" +
			"the table each second.\n\nExample:\n  bondmon top",
		Flags:  connectFlags(&cli.UintFlag{Name: "count", Usage: "print `N` tables and exit"}),
		Action: cmdline.Endless(runTop),
	}
}

func runTop(c *cli.Context) error {
	f, err := watch(c, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if !cmdline.IsTerminal(os.Stdout) || c.IsSet("count") {
		return printTables(c.Context, f, c.Uint("count"))
	}
	screen, err := tcell.NewScreen()
	if err == nil {
		err = screen.Init()
	}
	if err != nil {
		return cmdline.Advise(fmt.Errorf("cannot use this terminal: %w", err), "set $TERM, or print plain tables with --count")
	}
	showTop(c.Context, f, screen)
	return nil
}

func printTables(ctx context.Context, f *fleet.Fleet, count uint) error {
	out := cmdline.Stdout(ctx)
	for n := uint(1); ; n++ {
		all, err := f.Settled(ctx)
		if err != nil {
			return err
		}
		lines := append(executableTable(all), alarms(all)...)
		_, err = fmt.Fprintln(out, strings.Join(lines, "\n")+"\n")
		if err != nil || n == count {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil
		}
	}
}

func alarms(all []fleet.Executable) []string {
	lines := deadlockLines(all)
	for _, e := range all {
		if e.State == fleet.Down {
			lines = append(lines, cmdline.OneLine(outage(e).Error()))
		}
	}
	return lines
}

// top is the state of the live screen.
type top struct {
	fleet    *fleet.Fleet
	screen   tcell.Screen
	selected int
	order    int // order is an index into sortKeys.
	objects  []string
}

// showTop takes over a screen until the user quits or ctx ends.
func showTop(ctx context.Context, f *fleet.Fleet, screen tcell.Screen) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer screen.Fini()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events := make(chan tcell.Event)
	objects := make(chan []string, 1)
	helpers.Go(func() { screen.ChannelEvents(events, ctx.Done()) })

	t := &top{fleet: f, screen: screen, order: slices.Index(sortKeys, "handled")}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for stale, asking := true, false; ; {
		all, changed := f.Snapshot()
		t.selected = max(0, min(t.selected, len(all)-1))
		if chosen, key := all[t.selected], sortKeys[t.order]; stale && !asking && chosen.State != fleet.Connecting {
			stale = false
			asking = true
			// This runs aside, so that the keyboard works meanwhile.
			helpers.Go(func() { objects <- objectLines(ctx, f, chosen.Name, key) })
		}
		t.draw(all)
		select {
		case <-changed:
		case t.objects = <-objects:
			asking = false
		case <-tick.C:
			stale = true
		case event, open := <-events:
			stale = true
			if !open || t.quits(event) {
				return
			}
		}
	}
}

func objectLines(ctx context.Context, f *fleet.Fleet, executable, key string) []string {
	page, err := f.Objects(ctx, executable, sortedBy(key))
	if err != nil {
		return []string{cmdline.OneLine(err.Error()), ""}
	}
	heading := fmt.Sprintf("%s: %d objects, by %s", executable, page.Total, key)
	return append([]string{cmdline.OneLine(heading)}, objectTable(page.Items)...)
}

func (t *top) quits(event tcell.Event) bool {
	key, ok := event.(*tcell.EventKey)
	switch {
	case !ok:
		t.screen.Sync()
	case key.Rune() == 'q' || key.Key() == tcell.KeyEscape || key.Key() == tcell.KeyCtrlC:
		return true
	case key.Rune() == 'j' || key.Key() == tcell.KeyDown:
		t.selected++
	case key.Rune() == 'k' || key.Key() == tcell.KeyUp:
		t.selected--
	case key.Rune() == 's':
		t.order = (t.order + 1) % len(sortKeys)
	}
	return false
}

func (t *top) draw(all []fleet.Executable) {
	t.screen.Clear()
	_, height := t.screen.Size()
	y := 0
	plain := tcell.StyleDefault
	put := func(line string, style tcell.Style) {
		if y < height-1 {
			t.screen.PutStrStyled(0, y, line, style)
		}
		y++
	}
	lines := executableTable(all)
	room := max(1, height/2)
	put(lines[0], plain.Bold(true))
	first := max(0, t.selected-room+1)
	for i := first; i < min(len(all), first+room); i++ {
		put(lines[1+i], plain.Reverse(i == t.selected))
	}
	for _, line := range alarms(all) {
		put(line, plain.Foreground(tcell.ColorRed))
	}
	y++
	for i, line := range t.objects {
		put(line, plain.Bold(i < 2))
	}
	t.screen.PutStrStyled(0, height-1, "up/down executable   s sort   q quit", plain.Dim(true))
	t.screen.Show()
}
