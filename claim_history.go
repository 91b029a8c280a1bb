package semel

import (
	"context"
	"errors"
	"time"

	"github.com/semel/semel/internal/wire/history"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

// A claim adds to its record's history in memory. The events reach the ledger with the
// next swap that the claim makes anyway, so they cost no commit.

// errFlagged means that an ending was not stored, because it must be decided again.
var errFlagged = errors.New("an earlier attempt was reported as applied meanwhile")

// advance replaces the claim's history with a later one, and keeps what happened between them.
func (c *Claim) advance(h outcome.History) {
	attempted := h.Attempts > c.history.Attempts
	looksBefore, _ := c.history.Looks()
	looks, finding := h.Looks()
	c.history = h
	if h.LookOnly {
		return
	}
	// The usual write is applied at once, and its record says all that there is to say.
	isUsual := h.Last.Outcome == outcome.Applied && len(c.record.History) == 0
	if attempted && !isUsual {
		c.keep(attemptEvent(history.Attempt, h.Last, h.LastAttempt))
	}
	if looks > looksBefore || attempted && looks > 0 {
		look := history.Event{Kind: history.Look, Millis: c.Now().UnixMilli(), Finding: finding}
		if !h.Doubt {
			look.Outcome = h.Last.Outcome
		}
		c.keep(look)
	}
}

// attempted ends an attempt that no sender has noted.
func (c *Claim) attempted(v outcome.Verdict) {
	h := c.history
	h.Attempted(v, c.Now())
	c.advance(h)
}

// NoteReply implements [claimed.Claim].
func (c innerClaim) NoteReply(reply outcome.Reply) {
	if c.guard.config.OmitBodies && len(reply.Body) > 0 {
		reply.BodyOmitted = true
	}
	reply = excerpt(c.guard.storable(reply, 0))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.record.History = history.AddReply(c.record.History, reply)
}

func (c *Claim) keep(event history.Event) {
	c.record.History = history.Add(c.record.History, event)
}

func attemptEvent(kind history.Kind, v outcome.Verdict, ended time.Time) history.Event {
	return history.Event{Kind: kind, Millis: ended.UnixMilli(), Outcome: v.Outcome, Reason: v.Reason, Status: v.Status}
}

// inherit gives a new operation what the record of its freed key had kept.
func inherit(next, freed *ledger.Record, now time.Time) {
	next.Notes = freed.Notes
	if len(freed.Notes) > 0 {
		event := history.Event{Kind: history.Reclaimed, Millis: now.UnixMilli(), OtherWrite: !sameWrite(freed, next)}
		next.History = history.Add(freed.History, event)
	}
}

// isFlaggedVersion reports whether a record is a version of the claim's own, to which an
// operator has added a late verdict.
func (c *Claim) isFlaggedVersion(current *ledger.Record) bool {
	if current.Token == history.FlaggedToken(c.record.Token) {
		return true
	}
	for _, token := range c.unconfirmed {
		if current.Token == history.FlaggedToken(token) {
			return true
		}
	}
	return false
}

// adoptFlag goes on from a flagged version of the claim's record, and gives next its note.
// It returns errFlagged if next is an ending, which was decided without that note.
func (c *Claim) adoptFlag(current, next *ledger.Record) error {
	own := c.record.History
	c.record = *current
	c.record.History = own
	c.unconfirmed = nil
	c.flagged = true
	if next == nil || current.State == ledger.Running && next.State != ledger.Running {
		return errFlagged
	}
	next.Notes = current.Notes
	history.SetReason(next)
	return nil
}

// isSecondSuccess reports whether the upstream accepted this claim's attempt although a
// person had freed its key, and it has been sent again.
func (c *Claim) isSecondSuccess(current *ledger.Record) bool {
	if c.history.Conclusion().Reason != outcome.ReasonAccepted || !holdsKey(current, c.Now()) {
		return false
	}
	sentAgain := current.State != ledger.Queued && current.FirstSent.UnixMilli() > c.record.FirstSent.UnixMilli()
	return sentAgain && len(current.Notes) > len(c.record.Notes)
}

// flagLateSuccess warns of a duplicate: this claim's attempt succeeded after its key had
// been freed and used again. It returns errContradicted once there is no more to try.
func (c *Claim) flagLateSuccess(ctx context.Context, current *ledger.Record) error {
	store := c.guard.config.Store
	// An owner of the first release would lose its lease to any change.
	mayHurtOwner := current.State == ledger.Running && ledger.FormatOf(store) < ledger.Format2
	if mayHurtOwner || history.IsFlagged(current) || !current.Erased.IsZero() {
		return errContradicted
	}
	next := history.Flag(*current, "Semel", "the upstream accepted an attempt that had been given up on", c.Now())
	ctx, cancel := ledgerContext(ctx)
	defer cancel()
	if err := store.Swap(ctx, current, &next); err != nil {
		return err
	}
	return errContradicted
}
