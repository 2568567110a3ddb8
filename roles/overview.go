package roles

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/monitorwire/roleview"
)

func (s *service) overview(context.Context, struct{}) (roleview.Node, error) {
	n := s.node
	n.mu.Lock()
	defer n.mu.Unlock()
	view := roleview.Node{
		Resolver:      n.resolver.String(),
		Locations:     n.own.Locations.String(),
		Roles:         slices.Sorted(maps.Keys(n.roles)),
		Started:       n.started,
		SessionCount:  len(n.sessions),
		InstanceCount: len(n.instances),
	}
	sessions := slices.SortedFunc(maps.Keys(n.sessions), func(a, b *session) int { return a.began.Compare(b.began) })
	for _, s := range firstListed(sessions) {
		view.Sessions = append(view.Sessions, s.overview())
	}
	instances := slices.SortedFunc(maps.Values(n.instances), func(a, b *instance) int { return a.began.Compare(b.began) })
	for _, p := range firstListed(instances) {
		view.Instances = append(view.Instances, roleview.Instance{Role: p.role, Initiator: p.initiator, Age: time.Since(p.began)})
	}
	return view, nil
}

func (s *session) overview() roleview.Session {
	view := roleview.Session{Role: s.role, Zone: s.zone.String(), Age: time.Since(s.began), Complete: s.complete, Size: len(s.zoneMembers)}
	for _, name := range firstListed(slices.Sorted(maps.Keys(s.zoneMembers))) {
		t := s.zoneMembers[name]
		member := roleview.Member{Node: name, State: t.state.String()}
		for i := 1; i < len(t.path)-1; i++ {
			member.Via = append(member.Via, string(t.path[i]))
		}
		view.Members = append(view.Members, member)
	}
	return view
}

func firstListed[T any](all []T) []T { return all[:min(len(all), roleview.MaxListed)] }
