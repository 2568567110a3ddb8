package security

import (
	"bytes"
	"context"
	"errors"
	"os"
	"time"

	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// This file has the authentication agent: the object through which an authority
// answers.

const (
	// tokenLife is how long a starter has to get its agent running.
	tokenLife = time.Minute
	// startedLifetime is that of a started agent's key.
	startedLifetime = 30 * 24 * time.Hour
)

const authenticationName = "authentication"

var (
	// Anyone may use these: each carries its own evidence.
	authentication = object.NewSubprotocol(authenticationName)
	verify         = object.Ask[keys.Proof, keys.Verdict](authentication, "verify")
	inquire        = object.Ask[keys.Inquiry, keys.Verdict](authentication, "inquire")
	publish        = object.Achieve[keys.Publication, struct{}](authentication, "publish")

	starting = object.NewSubprotocol("starting")
	invite   = object.Achieve[invitee, invited](starting, "invite")
)

type invitee struct {
	Name string `kqml:",required"`
}

type invited struct{ Token string }

// Host adds the authentication agent to exe, as the object named authority. The
// guard of exe must be a [Trust] that has a as its Config.Authority.
func (a *Authority) Host(exe *object.Executable) error {
	kind, err := object.NewKind(keys.Authority, object.Unlisted(), object.OwnGoroutine(),
		object.HandleFunc(verify, a.verify), object.HandleFunc(inquire, a.inquire),
		object.HandleFunc(publish, a.publish), object.HandleFunc(invite, a.inviteForCaller))
	if err == nil {
		_, err = exe.Add(keys.Authority, kind, nil)
	}
	return err
}

func (a *Authority) verify(_ context.Context, p keys.Proof) (keys.Verdict, error) {
	r, err := a.current(p.Prover)
	if err != nil {
		return keys.Verdict{}, err
	}
	if !p.Statement().SignedBy(r.Key, p.Signature) {
		return keys.Verdict{}, errNoProof(p.Prover)
	}
	return a.approve(r, p.Statement()), nil
}

func errNoProof(name string) error {
	return fault.Errorf(object.ErrDenied, "the signature does not prove that %.80s is on this connection", name)
}

// inquire answers an inquiry that has no key with the name's present one, or with none if
// the name has never had one.
func (a *Authority) inquire(_ context.Context, i keys.Inquiry) (keys.Verdict, error) {
	anyKey := len(i.Key) == 0
	if anyKey {
		if _, err := a.lookUp(i.Name); errors.Is(err, os.ErrNotExist) {
			return a.approve(registration{}, i.Statement()), nil
		}
	}
	r, err := a.current(i.Name)
	if err != nil {
		return keys.Verdict{}, err
	}
	accepted := anyKey || bytes.Equal(r.Key, i.Key) || i.OrRenewed && r.renews(i.Key)
	if !accepted {
		return keys.Verdict{}, fault.Errorf(object.ErrDenied, "the key of %s has been replaced", r.Name)
	}
	return a.approve(r, i.Statement()), nil
}

func (a *Authority) approve(r registration, question keys.Statement) keys.Verdict {
	v := keys.Verdict{Key: r.Key, GoodMS: time.Until(r.Expires).Milliseconds()}
	v.Signature = v.On(question).Sign(a.key.Load().file.Private())
	return v
}

func (a *Authority) inviteForCaller(ctx context.Context, who invitee) (invited, error) {
	starter := object.PrincipalOf(ctx)
	if starter == nil || !starter.Proven() {
		return invited{}, fault.Errorf(object.ErrDenied, "a token goes only to a starter that has proved its key on this link")
	}
	if !starter.MayName(who.Name) {
		access.Report(object.Self(ctx).Executable().Logger(), starter, access.Denial{Name: who.Name})
		return invited{}, fault.Errorf(object.ErrDenied, "%s may not take the name %.80s", starter.Name(), who.Name)
	}
	return a.inviteFor(starter.Name(), who)
}

func (a *Authority) inviteFor(starter string, who invitee) (invited, error) {
	token, err := a.invite(invitation{
		Name:     who.Name,
		Starter:  starter,
		Expires:  time.Now().Add(tokenLife),
		Lifetime: startedLifetime,
	})
	return invited{token}, err
}

func (a *Authority) publish(_ context.Context, p keys.Publication) (none struct{}, err error) {
	if !p.Statement().SignedBy(p.Key, p.Signature) {
		return none, fault.Errorf(object.ErrDenied, "the new key has not signed its publication")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if p.Token == "" {
		old, err := a.current(p.Name)
		if err != nil {
			return none, err
		}
		if !p.Succession().SignedBy(old.Key, p.OldSignature) {
			return none, fault.Errorf(object.ErrDenied, "replacing the key of %s needs the old key, or a token", old.Name)
		}
		return none, a.renew(old, p.Key)
	}
	i, err := a.redeemToken(p.Token)
	if err != nil {
		return none, err
	}
	if i.Name != p.Name {
		return none, fault.Errorf(object.ErrDenied, "the token is for another name")
	}
	if _, err := a.checkVacant(i.Name, i.Starter); err != nil {
		return none, err
	}
	if i.Starter != "" && i.Starter != keys.Authority {
		if _, err := a.current(i.Starter); err != nil {
			return none, err
		}
	}
	return none, a.register(i.Name, i.Starter, p.Key, i.Lifetime)
}
