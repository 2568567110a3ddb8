// Package exposure is what the HTTP and MCP gateways share. It says which objects they may address and what
// those offer, and carries their calls, in JSON.
package exposure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
)

const (
	// descriptionLife is how long a description is used before its object is asked again.
	descriptionLife = 5 * time.Second

	// redescribeTimeout bounds that. If the object does not answer, the old description stays in use.
	redescribeTimeout = time.Second

	knownTargets = 10_000
)

// A Catalog holds the objects that some patterns expose. It is safe for concurrent use.
type Catalog struct {
	exe        *object.Executable
	patterns   []pattern
	agents     map[string]*Offer // The key is the folded name.
	targets    *lru.Cache[Address, *Target]
	families   *lru.Cache[string, *description] // The key is the folded name. All of a family are alike.
	passedOver *lru.Cache[Address, time.Time]
	samples    sync.Map // This has the Address by which each family is listed.
}

// An Address names an object. For one that is of no family, the ID is its name.
type Address struct{ Family, ID string }

// String returns NAME or KIND/ID, with the id as it is.
func (a Address) String() string {
	if a.Family == "" {
		return a.ID
	}
	return a.Family + "/" + a.ID
}

// name returns the one that the object has in Bond.
func (a Address) name() string {
	if a.Family == "" {
		return a.ID
	}
	return storednames.MemberName(a.Family, a.ID)
}

func (a Address) folded() Address {
	if a.Family == "" {
		return Address{ID: fold.Case(a.ID)}
	}
	return Address{fold.Case(a.Family), a.ID}
}

// A description is what an object has said of itself.
type description struct {
	all []subprotocol.Description // This is nil if it is no Bond object.
	at  time.Time
}

func (d *description) isFresh() bool { return d != nil && time.Since(d.at) < descriptionLife }

// A Target is an exposed object. It is never changed once it is made.
type Target struct {
	Address Address
	*Offer

	catalog     *Catalog
	shadow      *object.Shadow
	description *description // This is nil for an agent.
}

// New checks the patterns, and the operations that have been declared for agents.
func New(exe *object.Executable, expose []string, agents []subprotocol.Description) (*Catalog, error) {
	if len(expose) == 0 {
		return nil, errors.New("nothing is exposed: name some objects, such as counter or account/*")
	}
	c := &Catalog{exe: exe, agents: map[string]*Offer{}}
	c.targets, _ = lru.New[Address, *Target](knownTargets) // The size is valid.
	c.passedOver, _ = lru.New[Address, time.Time](maxListed)
	c.families, _ = lru.New[string, *description](len(expose))
	for _, written := range expose {
		p, err := parsePattern(written)
		if err != nil {
			return nil, err
		}
		c.patterns = append(c.patterns, p)
	}
	for _, d := range agents {
		offer, err := offerOfAgent(d)
		if err != nil {
			return nil, err
		}
		if c.agents[fold.Case(d.Name)] != nil {
			return nil, fmt.Errorf("the agent %s is declared twice", d.Name)
		}
		c.agents[fold.Case(d.Name)] = offer
	}
	return c, nil
}

// Executable returns the one that the calls are made from.
func (c *Catalog) Executable() *object.Executable { return c.exe }

// HasFamily reports whether any objects of a family with that name are exposed.
func (c *Catalog) HasFamily(name string) bool {
	return name != "" && slices.ContainsFunc(c.patterns, func(p pattern) bool { return strings.EqualFold(p.family, name) })
}

// AddressOf reads NAME or KIND/ID.
func AddressOf(text string) Address {
	family, id, isMember := strings.Cut(text, "/")
	if !isMember || family == "" {
		return Address{ID: text}
	}
	return Address{family, id}
}

// errNotExposed is the same whether or not there is such an object.
func errNotExposed(at Address) error {
	return fault.Errorf(object.ErrUnknownReceiver, "no object named %q is exposed", clip.Text(at.String(), 80))
}

// Target is the only way to an object. It finds only those that are exposed.
func (c *Catalog) Target(ctx context.Context, caller Caller, at Address) (*Target, error) {
	at = at.folded()
	known, _ := c.targets.Get(at)
	if known != nil && known.Offer != nil && (known.description == nil || known.description.isFresh()) {
		return known, caller.checkReach(at)
	}
	g := grantOf(c.patterns, at)
	if !g.isExposed || at.Family == "" && !isPlainName(strings.ReplaceAll(at.ID, "*", "x")) {
		return nil, errNotExposed(at)
	}
	if at.Family != "" {
		if err := storednames.CheckID(at.ID); err != nil {
			return nil, fault.New(object.ErrBadArgument, err.Error())
		}
	}
	if err := caller.checkReach(at); err != nil {
		return nil, err
	}
	t, err := c.newTarget(ctx, at, g, known)
	if errors.Is(err, object.ErrUnknownReceiver) {
		c.targets.Remove(at)
		return nil, errNotExposed(at)
	}
	if err != nil {
		return nil, err
	}
	c.targets.Add(at, t)
	if t.Offer == nil {
		return nil, errNotExposed(at)
	}
	return t, nil
}

// TargetOffering is Target for a caller that wants an operation. If the object is not known to have that, it
// may have been replaced, so it is described again.
func (c *Catalog) TargetOffering(ctx context.Context, caller Caller, at Address, operation string) (*Target, error) {
	const shortestLife = 100 * time.Millisecond
	t, err := c.Target(ctx, caller, at)
	if err != nil || t.description == nil || t.Operation(operation) != nil || time.Since(t.description.at) < shortestLife {
		return t, err
	}
	c.targets.Remove(t.Address)
	c.families.Remove(t.Address.Family)
	return c.Target(ctx, caller, at)
}

// newTarget gives one with no offer for an object that is to stay hidden. The one known before may be nil.
func (c *Catalog) newTarget(ctx context.Context, at Address, g grant, known *Target) (t *Target, err error) {
	t = &Target{Address: at, catalog: c}
	if known != nil {
		t.shadow = known.shadow
		t.description = known.description
	} else {
		t.shadow = (*object.Shadow)(inside.Executable(c.exe).Finder().Lazy(at.name()))
	}
	if at.Family == "" && c.agents[at.ID] != nil {
		t.Offer = c.agents[at.ID]
		return t, nil
	}
	if at.Family != "" {
		t.description, _ = c.families.Get(at.Family)
	}
	if !t.description.isFresh() {
		if t.description, err = c.describe(ctx, t.shadow, t.description); err != nil {
			return nil, err
		}
		if at.Family != "" {
			c.families.Add(at.Family, t.description)
		}
	}
	if t.Offer, err = newOffer(at, t.description.all, g); err != nil {
		return nil, fault.Errorf(object.ErrFailed, "the description of %s: %v", at, err)
	}
	return t, nil
}

// describe asks with the executable's own rights, as the answer serves every caller. The last may be nil.
func (c *Catalog) describe(ctx context.Context, to *object.Shadow, last *description) (*description, error) {
	isAgent, err := inside.Shadow(to).LeadsToAgent(ctx)
	var all []subprotocol.Description
	if err == nil && !isAgent {
		if last != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, redescribeTimeout)
			defer cancel()
		}
		all, err = subprotocol.DescribeAll(ctx, to)
	}
	switch {
	case err == nil:
	case last != nil && !errors.Is(err, object.ErrUnknownReceiver):
		all = last.all // A call with a key can then wait for the object to come back.
	case errors.Is(err, object.ErrSorry), errors.Is(err, object.ErrUnknownOperation):
	default:
		return nil, fault.From(err)
	}
	return &description{all: all, at: time.Now()}, nil
}
