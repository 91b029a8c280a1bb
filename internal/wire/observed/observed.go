// Package observed records what a guard sees while it observes, and owns the stored
// form of that.
//
// A node decides nothing: it appends a few digests for each write to a batch, and
// stores a batch a second. The report reads the batches of every node together, so it
// finds a retry that reached another node or came after a restart.
package observed

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/semel/semel/internal/wire/bookkeeping"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

// Retention is how long a batch is kept.
const Retention = 7 * 24 * time.Hour

// format is the version of a stored batch. Members may be added to [Kind] and [Batch]
// under new keys, but any change to [Write] needs a new format.
const format = 1

// Kind is what many writes have in common. A batch holds each kind once.
type Kind struct {
	Namespace string `cbor:"1,keyasint,omitempty"`
	Route     string `cbor:"2,keyasint,omitempty"`
	Endpoint  string `cbor:"3,keyasint,omitempty"`
	Client    string `cbor:"4,keyasint,omitempty"`
	// Enforced marks unkeyed writes on a route that enforces, which are only counted.
	Enforced bool `cbor:"5,keyasint,omitempty"`
	// Keyed is set if the write had a key, even one that enforcing would refuse.
	Keyed bool `cbor:"6,keyasint,omitempty"`
	// KeyHint names a header of an unkeyed write that looks as if it holds a key.
	KeyHint string `cbor:"7,keyasint,omitempty"`
	// Refusal is the problem code that the request alone would earn from an enforcing guard.
	Refusal string `cbor:"8,keyasint,omitempty"`
	// Subject is set if the caller was known by an unverified JWT.
	Subject bool `cbor:"9,keyasint,omitempty"`
	// Inexact is set if the body was not digested by its meaning. Another digest then
	// does not show another request.
	Inexact bool `cbor:"10,keyasint,omitempty"`

	// KeyUnread is set if the key would be in a body that could not be parsed.
	KeyUnread bool `cbor:"22,keyasint,omitempty"`

	Status  int             `cbor:"11,keyasint,omitempty"`
	Outcome outcome.Outcome `cbor:"12,keyasint,omitempty"`
	Reason  outcome.Reason  `cbor:"13,keyasint,omitempty"`
	// Final is set for a refusal that an enforcing guard would store and replay.
	Final bool `cbor:"14,keyasint,omitempty"`
	// Lost is set if the caller did not get the whole answer.
	Lost bool `cbor:"15,keyasint,omitempty"`
	// Abandoned is set if the caller's hang-up stopped the write, which an enforcing guard prevents.
	Abandoned bool `cbor:"16,keyasint,omitempty"`
	// Replayed is set if the upstream said that it had recognised a repeat.
	Replayed bool `cbor:"17,keyasint,omitempty"`

	// The rest are the route's settings. Resumes is set if it could settle an unknown.
	Resumes   bool          `cbor:"18,keyasint,omitempty"`
	Wait      time.Duration `cbor:"19,keyasint,omitempty"`
	Timeout   time.Duration `cbor:"20,keyasint,omitempty"`
	Retention time.Duration `cbor:"21,keyasint,omitempty"`
}

// Write is one observed write. A digest is zero if its value was absent or unread.
type Write struct {
	_ struct{} `cbor:",toarray"`
	// Kind is an index into the batch's kinds.
	Kind int
	// Start is in microseconds since 1970 on the ledger's clock. Took is the
	// microseconds from then until the answer began.
	Start, Took int64
	// Key digests the ID that the write's record would have. SecondKey is for a
	// request that states a key besides the one from the route's key source.
	Key, SecondKey uint64
	// Request digests the fingerprint.
	Request uint64
	// Content digests who sent what and where to, whatever the key.
	Content uint64
	// Caller and Target digest what a repeat of the key must share. They are salted with the key.
	Caller, Target uint32
}

// End returns when the write was answered, on the scale of Start.
func (w *Write) End() int64 { return w.Start + w.Took }

// Batch is what one node saw in about a second.
type Batch struct {
	Format int     `cbor:"1,keyasint"`
	Kinds  []Kind  `cbor:"2,keyasint,omitempty"`
	Writes []Write `cbor:"3,keyasint,omitempty"`
	// Counted holds the number of writes of each enforced kind, by its index.
	Counted map[int]int `cbor:"4,keyasint,omitempty"`
	// Dropped is how many writes found no room since the batch before.
	Dropped int `cbor:"5,keyasint,omitempty"`
}

// Short returns the part of a digest that a [Write] keeps. Among a million writes, the
// chance that any two share it is below one in ten million.
func Short(digest ledger.Digest) uint64 { return binary.BigEndian.Uint64(digest[:]) }

// record returns the batch as a settled record, which the sweeper deletes in time.
func (b *Batch) record(key string, now time.Time) (*ledger.Record, error) {
	b.Format = format
	body, err := cbor.Marshal(b)
	return &ledger.Record{
		ID:        ledger.NewID(bookkeeping.Observations, ledger.Digest{}, key),
		Namespace: bookkeeping.Observations,
		Key:       key,
		Token:     ledger.NewToken(),
		State:     ledger.Done,
		Until:     now.Add(Retention),
		FirstSent: now,
		Updated:   now,
		Retention: Retention,
		Summary:   "observed writes, for semel ops report",
		Reply:     outcome.Reply{Status: 200, Body: body},
	}, err
}

// Decode returns the batch that a record holds.
func Decode(record *ledger.Record) (*Batch, error) {
	batch := &Batch{}
	err := cbor.Unmarshal(record.Reply.Body, batch)
	if batch.Format > format {
		return nil, fmt.Errorf("observations %s were stored by a newer version of Semel", record.ID)
	}
	if err != nil {
		return nil, fmt.Errorf("observations %s are damaged: %w", record.ID, err)
	}
	isKind := func(index int) bool { return index >= 0 && index < len(batch.Kinds) }
	whole := true
	for i := range batch.Writes {
		whole = whole && isKind(batch.Writes[i].Kind)
	}
	for index := range batch.Counted {
		whole = whole && isKind(index)
	}
	if !whole {
		return nil, fmt.Errorf("observations %s are damaged: a write has no kind", record.ID)
	}
	return batch, nil
}
