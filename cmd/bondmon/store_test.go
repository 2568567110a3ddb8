package main

import (
	"testing"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

func TestStatusNamesFamiliesAndWhatIsOverdue(t *testing.T) {
	troubled := object.Status{Families: []object.FamilyStatus{{Name: "account"}, {Name: "order"}}, OverdueAlarms: 1, OverduePosts: 2}
	all := []fleet.Executable{
		{Name: "alpha", State: fleet.Up, Status: troubled},
		{Name: "idle", State: fleet.Up},
		{Name: "dead", State: fleet.Down, Status: troubled},
	}
	is.Equal(t, storeLines(all), []string{"families in alpha: account, order", "overdue in alpha: alarms 1, posts 2"})
}
