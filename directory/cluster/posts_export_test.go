package cluster

import (
	"encoding/hex"

	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/kqml"
)

// LeavePostNote stores the note of a stream of posts as a member would.
func LeavePostNote(c *Cluster, stream string, version uint64, text string) error {
	var env envelope.Envelope
	env.Open(kqml.NewMessage(kqml.Achieve, kqml.List()).With(envelope.KeyParam, kqml.String(stream+"/1")).With(once.AfterParam, kqml.Int(0)))
	key, _ := once.KeyOf(&env, "")
	return c.checkpoints.PutNote(postsGroup, hex.EncodeToString(key.ID[:]), version, []byte(text), 0)
}

// ForgetPostNotes deletes them all, so that an earlier one can be put back.
func ForgetPostNotes(c *Cluster) error { return c.checkpoints.DeleteNotes(postsGroup) }
