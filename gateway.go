package bond

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol"
	"github.com/bondkqml/bond/subprotocol/gateway"
)

// An agentTable declares the operations of an agent that cannot describe itself.
type agentTable struct {
	Name, Doc string
	Operation []operationTable
}

type operationTable struct {
	Name, Verb, Doc string
	Arguments       []argumentTable
	Positional      bool
	Result          kqml.Value
}

type argumentTable struct {
	Name, Doc string
	Type      kqml.Value
	Required  bool
}

func readGateway(f *configFile, c *Config) error {
	override(&c.HTTP, f.HTTP)
	c.Gateway.Expose = slices.Concat(c.Gateway.Expose, f.Expose)
	c.Gateway.Hosts = slices.Concat(c.Gateway.Hosts, f.Hosts)
	c.Gateway.Agents = slices.Clone(c.Gateway.Agents)
	for i, agent := range f.Agent {
		if agent.Name == "" || len(agent.Operation) == 0 {
			return fmt.Errorf("[[agent]] number %d needs a name and an [[agent.operation]]", i+1)
		}
		d := subprotocol.Description{Name: kqml.Symbol(agent.Name), Doc: agent.Doc}
		for _, op := range agent.Operation {
			d.Operations = append(d.Operations, op.described())
		}
		c.Gateway.Agents = append(c.Gateway.Agents, d)
	}
	return nil
}

func (t operationTable) described() subprotocol.Operation {
	op := subprotocol.Operation{Name: kqml.Symbol(t.Name), Doc: t.Doc, Positional: t.Positional, Result: t.Result}
	op.Verb = kqml.Symbol(cmp.Or(t.Verb, kqml.Request))
	for _, a := range t.Arguments {
		op.Arguments = append(op.Arguments, subprotocol.Argument{Name: kqml.Symbol(a.Name), Type: a.Type, Required: a.Required, Doc: a.Doc})
	}
	return op
}

func hostGateway(s *Server, c *Config) error {
	if c.HTTP == "" {
		return nil
	}
	if len(c.Gateway.Expose) == 0 {
		return errors.New("the gateway would serve nothing: name the objects with --expose")
	}
	config := c.Gateway
	config.Origins = slices.Concat(config.Origins, c.Origins)
	g, err := gateway.New(s.Executable, config)
	if err != nil {
		return err
	}
	s.HTTPURL, err = g.Listen(gateway.Listener{Address: c.HTTP, TLS: c.TLS, Insecure: c.Insecure})
	return err
}
