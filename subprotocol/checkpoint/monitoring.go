package checkpoint

import (
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/internal/service/inside"
)

// showInStatus adds the store's families, and what is overdue, to the executable's status.
func (s *Store) showInStatus() {
	shown := &monitor.Store{
		Count: func() monitor.Overdue { return monitor.Overdue(s.Overdue()) },
		Go:    s.exe.Go,
	}
	for _, family := range (storage{s}).Families() {
		isDurable := s.kinds[fold.Case(family.Name)].durable // Even without a disk, it has alarms and an outbox.
		shown.Families = append(shown.Families, monitor.Family{Name: family.Name, Durable: isDurable})
	}
	inside.Executable(s.exe).Monitor().Store.Store(shown)
}
