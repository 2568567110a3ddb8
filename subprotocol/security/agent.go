package security

import (
	"bytes"
	"context"
	"time"

	"github.com/bondkqml/bond/internal/keys"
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
	} else if !p.Statement().SignedBy(r.Key, p.Signature) {
		return keys.Verdict{}, errNoProof(p.Prover)
	}
	return a.approve(r, p.Statement()), nil
}

func errNoProof(name string) error {
	return object.ErrDenied.Errorf("the signature does not prove that %.80s is on this connection", name)
}

func (a *Authority) inquire(_ context.Context, i keys.Inquiry) (keys.Verdict, error) {
	r, err := a.current(i.Name)
	if err != nil {
		return keys.Verdict{}, err
	} else if !bytes.Equal(r.Key, i.Key) {
		return keys.Verdict{}, object.ErrDenied.Errorf("the key of %s has been replaced", r.Name)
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
		return invited{}, object.ErrDenied.Errorf("a token goes only to a starter that has proved its key on this link")
	} else if !starter.MayName(who.Name) {
		return invited{}, object.ErrDenied.Errorf("%s may not take the name %.80s", starter.Name(), who.Name)
	}
	return a.inviteFor(starter.Name(), who)
}

func (a *Authority) inviteFor(starter string, who invitee) (invited, error) {
	token, err := a.invite(invitation{Name: who.Name, Starter: starter, Expires: time.Now().Add(tokenLife), Lifetime: startedLifetime})
	return invited{token}, err
}

func (a *Authority) publish(_ context.Context, p keys.Publication) (none struct{}, err error) {
	if !p.Statement().SignedBy(p.Key, p.Signature) {
		return none, object.ErrDenied.Errorf("the new key has not signed its publication")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if p.Token == "" {
		old, err := a.current(p.Name)
		if err != nil {
			return none, err
		} else if !p.Succession().SignedBy(old.Key, p.OldSignature) {
			return none, object.ErrDenied.Errorf("replacing the key of %s needs the old key, or a token", old.Name)
		}
		return none, a.register(old.Name, old.Starter, p.Key, old.Expires.Sub(old.Issued))
	}
	i, err := a.spend(p.Token)
	if err != nil {
		return none, err
	} else if i.Name != p.Name {
		return none, object.ErrDenied.Errorf("the token is for another name")
	} else if _, err := a.checkVacant(i.Name, i.Starter); err != nil {
		return none, err
	}
	if i.Starter != "" && i.Starter != keys.Authority {
		if _, err := a.current(i.Starter); err != nil {
			return none, err
		}
	}
	return none, a.register(i.Name, i.Starter, p.Key, i.Lifetime)
}
