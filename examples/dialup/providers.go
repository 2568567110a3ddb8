package main

import (
	"context"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// The client imports none of these declarations.
var (
	ppp = object.NewSubprotocol("ppp", object.Doc("The Internet by modem."), object.States("line", "on-hook", "carrier", "logged-in", "connected"))

	dial      = object.Achieve[number, struct{}](ppp, "dial", object.Doc("Calls the provider."), object.Leads("on-hook", "carrier"))
	login     = object.Achieve[account, struct{}](ppp, "login", object.Doc("Says who is calling."), object.Leads("carrier", "logged-in"))
	negotiate = object.Achieve[struct{}, lease](ppp, "negotiate", object.Doc("Gets an address."), object.Leads("logged-in", "connected"))
	hangUp    = object.Tell[struct{}](ppp, "hang-up", object.Leads("carrier", "on-hook"), object.Leads("logged-in", "on-hook"), object.Leads("connected", "on-hook"))

	isdn = object.NewSubprotocol("isdn", object.Doc("The Internet by a digital line."), object.States("call", "null", "set-up", "connected"))

	setUp      = object.Achieve[subscriber, reference](isdn, "set-up", object.Doc("Opens a call."), object.Leads("null", "set-up"))
	bundle     = object.Achieve[reference, lease](isdn, "bundle", object.Doc("Connects both channels."), object.Leads("set-up", "connected"))
	oneChannel = object.Achieve[reference, lease](isdn, "one-channel", object.Doc("Connects at half the speed."), object.Leads("set-up", "connected"))
	release    = object.Tell[struct{}](isdn, "release", object.Leads("set-up", "null"), object.Leads("connected", "null"))
)

type (
	number struct {
		Number string `kqml:",required" doc:"The provider's telephone number."`
	}
	account struct {
		User     string `kqml:",required"`
		Password string `kqml:",required"`
	}
	subscriber struct {
		SPID string `kqml:",required" doc:"Identifies the line."`
	}
	reference struct {
		CallReference int `kqml:",required" doc:"From the answer to set-up."`
	}
	lease struct{ Address string }
)

type modem struct {
	Line kqml.Symbol `kqml:"line,readonly"`
}

func (*modem) login(_ context.Context, a account) (none struct{}, err error) {
	if a != (account{"ann", "sesame"}) {
		err = object.ErrDenied.Errorf("the user or the password is wrong")
	}
	return none, err
}

type exchange struct {
	Call      kqml.Symbol `kqml:"call,readonly"`
	reference int
}

func (e *exchange) setUp(context.Context, subscriber) (reference, error) {
	e.reference++
	return reference{e.reference}, nil
}

func (e *exchange) oneChannel(_ context.Context, r reference) (lease, error) {
	if r.CallReference != e.reference {
		return lease{}, object.ErrBadArgument.Errorf("there is no call %d", r.CallReference)
	}
	return lease{"198.51.100.9"}, nil
}

// A step with nothing else to do needs only to succeed: the executable moves the state.
var (
	modemKind = must(object.NewKind("modem",
		object.HandleFunc(dial, func(context.Context, number) (none struct{}, _ error) { return none, nil }),
		object.Handle(login, (*modem).login),
		object.HandleFunc(negotiate, func(context.Context, struct{}) (lease, error) { return lease{"192.0.2.7"}, nil }),
		object.HandleNotice(hangUp, func(*modem, context.Context, struct{}) error { return nil })))

	exchangeKind = must(object.NewKind("exchange",
		object.Handle(setUp, (*exchange).setUp),
		object.HandleFunc(bundle, func(context.Context, reference) (lease, error) {
			return lease{}, object.ErrBusy.Errorf("the second channel is in use")
		}),
		object.Handle(oneChannel, (*exchange).oneChannel),
		object.HandleNotice(release, func(*exchange, context.Context, struct{}) error { return nil })))
)

func hostProviders(url string) *object.Executable {
	exe := must(object.Start(object.Config{Name: "providers", Listen: []string{url}}))
	must(exe.Add("modem", modemKind, &modem{}))
	must(exe.Add("exchange", exchangeKind, &exchange{}))
	return exe
}
