package agvent

import (
	"context"
	"slices"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/kqml"
)

// This file tells a client when the types that it subscribes to come and go.

// attend has the server send the client's alerts for as long as it stays.
func (c *Client) attend(ctx context.Context, at *serverHandle) error {
	if at.to == nil {
		return errNoServer
	}
	m, _ := attend.Message(at.clientName) // This cannot fail, as the name came as KQML.
	alerts, err := at.to.Open(at.ctx, m)
	if err == nil {
		m, err = alerts.Next(ctx)
	}
	var now dispatch.Standing
	if err == nil {
		err = kqml.Unmarshal(m.Content(), &now)
	}
	if err != nil {
		return err
	}
	c.catchUp(now)
	alerts.Then(func(_ context.Context, m kqml.Message, err error) {
		if news := m.Content(); err == nil {
			c.alertMu.Lock()
			defer c.alertMu.Unlock()
			alert := Alert{Type: news.Get("type").Clone().Text(), Advertised: news.At(0).Is(advertisedWord)}
			c.noteAlert(alert, news.Get("already").IsZero())
		}
	})
	return nil
}

// catchUp gives the alerts for what has changed while the client was away. Its own memory
// comes first, as the server's last alerts may have been lost with the link.
func (c *Client) catchUp(now dispatch.Standing) {
	c.alertMu.Lock()
	defer c.alertMu.Unlock()
	before := c.advertised
	c.advertised = map[string]bool{}
	for i, name := range slices.Concat(now.Advertised, now.Unadvertised) {
		is := i < len(now.Advertised)
		changed := before[name] != is
		if before == nil {
			changed = slices.Contains(now.Changed, name)
		}
		c.noteAlert(Alert{Type: name, Advertised: is}, changed)
	}
}

func (c *Client) noteAlert(a Alert, news bool) {
	c.advertised[a.Type] = a.Advertised
	if news && c.config.Alert != nil {
		c.config.Alert(a)
	}
}
