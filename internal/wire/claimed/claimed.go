// Package claimed gives the sender and the gateway the parts of a claim that a program
// has no use for. As methods of semel.Claim they would be public, and kept for good.
package claimed

import (
	"context"
	"net/http"
	"time"

	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

// Claim is those parts.
type Claim interface {
	// Linger takes over an attempt that has outlasted its timeout, so that a late success
	// is still recorded. It reports whether it has. If so, it calls Await once.
	Linger(Attempt) bool
	// NoteReply keeps the start of a reply that left the write in doubt, in its history.
	NoteReply(outcome.Reply)
	// Rivals returns what the ledger has of other callers' writes under the same key: the
	// reply of one that was applied, and a zero reply for one that may have been.
	Rivals(ctx context.Context) ([]outcome.Reply, error)
	// Scope returns a digest of the operation's scope, or zero if it has none.
	Scope() ledger.Digest
}

// Of returns the claim that a journal is, or nil. Package semel sets it as it is
// initialised, since the sender does not import that package.
var Of = func(outcome.Journal) Claim { return nil }

// Attempt is a write that has been sent whole, and has no answer yet.
type Attempt struct {
	// Limit is how much longer it may last.
	Limit time.Duration
	// Await waits for the answer, and breaks the attempt off when ctx ends. It returns a
	// response, which must be closed, only if the write was applied.
	Await func(ctx context.Context) (*http.Response, outcome.Verdict)
}
