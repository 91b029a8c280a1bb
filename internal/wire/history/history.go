// Package history owns the encoding of [ledger.Record.History]: what happened to a
// write before its record came to its present state. It is evidence for a person, and
// no rule that keeps a key safe reads it.
package history

import (
	"bytes"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/semel/semel/internal/wire/httpmsg"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

const (
	maxEvents = 32
	// firstEvents are never dropped, since they say how the trouble began.
	firstEvents = 8
	// maxReplies counts the first reply and the latest ones.
	maxReplies = 3
)

// Kind says what an event is. Its numbers are stored.
type Kind uint8

// The kinds of event.
const (
	// Attempt is the end of one send.
	Attempt Kind = 1
	// Look is a look-up, or several in a row that found the same.
	Look Kind = 2
	// Doubt is the moment at which the record became unknown.
	Doubt Kind = 3
	// LateAnswer is the end of an attempt that had been given up on.
	LateAnswer Kind = 4
	// Reclaimed is a new claim on a key that had been freed.
	Reclaimed Kind = 5
	// Gap stands for the events that were dropped.
	Gap Kind = 6
	// Claimed is the first claim, whose time the record forgets if its key is freed.
	Claimed Kind = 7
)

// Event is one step of a history. A key's number and meaning never change.
type Event struct {
	Kind Kind `cbor:"1,keyasint"`
	// Millis is when it happened, in Unix milliseconds on the store's clock.
	Millis int64 `cbor:"2,keyasint"`
	// Outcome is that of an attempt, or the one that a look-up proved.
	Outcome outcome.Outcome `cbor:"3,keyasint,omitempty"`
	Reason  outcome.Reason  `cbor:"4,keyasint,omitempty"`
	// Status is that of the upstream's reply, or 0 if none came.
	Status  int             `cbor:"5,keyasint,omitempty"`
	Reply   *Reply          `cbor:"6,keyasint,omitempty"`
	Finding outcome.Finding `cbor:"7,keyasint,omitempty"`
	// By is the operator who ran a look-up.
	By string `cbor:"8,keyasint,omitempty"`
	// Count is how many look-ups or dropped events this one stands for.
	Count int `cbor:"9,keyasint,omitempty"`
	// OtherWrite is set if a freed key was claimed for another request or by another caller.
	OtherWrite bool `cbor:"10,keyasint,omitempty"`
}

// Reply is the start of a reply that the upstream sent.
type Reply struct {
	Header      map[string][]string `cbor:"1,keyasint,omitempty"`
	Body        []byte              `cbor:"2,keyasint,omitempty"`
	BodyOmitted bool                `cbor:"3,keyasint,omitempty"`
}

// At returns when the event happened.
func (e Event) At() time.Time { return time.UnixMilli(e.Millis).UTC() }

// Header values need not be UTF-8. The options are constant and valid, so there is no error.
var decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// Read returns the events of a history, oldest first. A history that cannot be read
// is empty, since it must never stop a write.
func Read(stored []byte) []Event {
	var events []Event
	if len(stored) == 0 || decoder.Unmarshal(stored, &events) != nil {
		return nil
	}
	return events
}

// Add returns a history with one more event. It leaves the given bytes as they are.
func Add(stored []byte, event Event) []byte {
	events := Read(stored)
	if event.Kind == Look {
		event.Count = 1
	}
	if last := len(events) - 1; last >= 0 && isSameLook(events[last], event) {
		// The latest time is kept, since a miss says more the later it is.
		event.Count += events[last].Count
		events = events[:last]
	}
	return encode(append(events, event))
}

func isSameLook(a, b Event) bool {
	return a.Kind == Look && b.Kind == Look && a.Finding == b.Finding && a.Outcome == b.Outcome && a.By == b.By
}

func encode(events []Event) []byte {
	events = dropMiddle(events)
	dropReplies(events)
	stored, _ := cbor.Marshal(events) // every field is of a type that encodes
	return stored
}

func dropMiddle(events []Event) []Event {
	if len(events) <= maxEvents {
		return events
	}
	end := len(events) - (maxEvents - firstEvents - 1)
	gap := Event{Kind: Gap, Millis: events[firstEvents].Millis}
	for _, dropped := range events[firstEvents:end] {
		gap.OtherWrite = gap.OtherWrite || dropped.OtherWrite
		gap.Count += max(dropped.Count, 1)
	}
	return slices.Replace(events, firstEvents, end, gap)
}

func dropReplies(events []Event) {
	var holders []int
	for i, event := range events {
		if event.Reply != nil {
			holders = append(holders, i)
		}
	}
	for extra := range len(holders) - maxReplies {
		events[holders[1+extra]].Reply = nil
	}
}

// Superseding returns the history of a record that is about to leave its state. It adds
// what only the record says so far: when it was claimed and became unknown, and the reply
// that it got, which the caller has cut short. The record is as it stands now, not as stored.
func Superseding(r *ledger.Record, reply outcome.Reply) []byte {
	events := Read(r.History)
	if IsOwnProblem(r.ID, r.Reply) {
		reply = outcome.Reply{}
	}
	if !Has(events, Attempt) && reply.Status != 0 {
		// The first release keeps no history, and drops one when it rewrites a record.
		attempt := Event{Kind: Attempt, Millis: r.Updated.UnixMilli(), Status: reply.Status}
		after := slices.IndexFunc(events, func(e Event) bool { return e.Kind == Claimed }) + 1
		events = slices.Insert(events, after, attempt)
	}
	attach(events, reply)
	if claimed := r.FirstSent.UnixMilli(); claimed > 0 && !Has(events, Claimed) && !Has(events, Reclaimed) {
		events = slices.Insert(events, 0, Event{Kind: Claimed, Millis: claimed})
	}
	doubt := Event{Kind: Doubt, Millis: r.Updated.UnixMilli(), Reason: r.Reason}
	if r.State == ledger.Unknown && !slices.Contains(events, doubt) {
		events = append(events, doubt)
	}
	if len(events) == 0 {
		return nil
	}
	return encode(events)
}

// AddReply returns a history whose last attempt has its reply, which the caller has cut short.
func AddReply(stored []byte, reply outcome.Reply) []byte {
	events := Read(stored)
	if !attach(events, reply) {
		return stored
	}
	return encode(events)
}

// attach gives a reply to the last attempt, unless that got another or has it already.
func attach(events []Event, reply outcome.Reply) bool {
	i := lastAttempt(events)
	if i < 0 || reply.Status == 0 || events[i].Status != reply.Status || events[i].Reply != nil {
		return false
	}
	events[i].Reply = &Reply{Header: reply.Header, Body: reply.Body, BodyOmitted: reply.BodyOmitted}
	return true
}

// Has reports whether there is an event of a kind.
func Has(events []Event, kind Kind) bool {
	return slices.ContainsFunc(events, func(e Event) bool { return e.Kind == kind })
}

func lastAttempt(events []Event) int {
	for i, event := range slices.Backward(events) {
		if event.Kind == Attempt {
			return i
		}
	}
	return -1
}

// IsOwnProblem reports whether a reply is the problem that Semel itself gave a caller
// for want of the upstream's. Only such a reply names the record.
func IsOwnProblem(id ledger.Digest, reply outcome.Reply) bool {
	return httpmsg.MediaType(reply.Header) == "application/problem+json" &&
		bytes.Contains(reply.Body, []byte(id.String()))
}
