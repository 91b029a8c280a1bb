package semel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

// ErrLeaseLost means that a claim's lease ran out, so its owner must not send.
var ErrLeaseLost = errors.New("semel: the lease on the key ran out")

var errLookOnly = errors.New("semel: the key belongs to other credentials")

// Claim is the ownership of one key. Its lease is renewed until [Claim.Finish].
// It is an [outcome.Journal], so a sender can make each attempt durable in it.
type Claim struct {
	guard       *Guard
	id          ledger.Digest
	key         string
	businessKey bool
	ended       chan struct{}
	// resumedSince is when the unknown that this claim took over arose.
	resumedSince time.Time
	// resumedAttempts is how many attempts had been made by then.
	resumedAttempts int
	// work is set if the claim is on queued work.
	work *work
	// maxReply is the largest body to store, or 0 for [outcome.MaxReplyBody], which is
	// where those who call Finish stop reading.
	maxReply int64
	// streams is set if the reply's body will be stored later than the outcome.
	streams bool

	mu     sync.Mutex
	record ledger.Record // as stored
	// unconfirmed holds the tokens of swaps that reported an error and may have landed.
	unconfirmed []ledger.Token
	// leaseEnds is on this process's clock, and never later than the stored lease.
	leaseEnds time.Time
	renewal   *time.Timer
	history   outcome.History
	// attemptOpen is set while an attempt has begun that history does not hold.
	attemptOpen bool
	finished    bool
	// flagged is set once an operator has reported an earlier attempt as applied.
	flagged bool
	// lingersUntil is when an attempt that has outlasted its timeout will be broken off.
	lingersUntil time.Time
}

var _ outcome.Journal = (*Claim)(nil)

func historyOf(record *ledger.Record) outcome.History {
	return outcome.History{
		Attempts:    record.Attempts,
		FirstSent:   record.FirstSent,
		LastAttempt: record.LastAttempt,
		Doubt:       record.Doubt,
		DoubtReason: record.Reason,
		Carriage:    record.Carriage,
	}
}

// lookOnlyClaim lets a caller with other credentials look a write up. It owns
// nothing, and nothing that it learns is recorded.
func (g *Guard) lookOnlyClaim(stored *ledger.Record) *Claim {
	history := historyOf(stored)
	history.Doubt = true
	history.LookOnly = true
	return &Claim{guard: g, id: stored.ID, key: stored.Key, record: *stored, history: history}
}

// statedCarriage asks an operation how the key of its new record will travel.
func (g *Guard) statedCarriage(op *Operation, record *ledger.Record) outcome.Carriage {
	if op.Carriage == nil {
		return outcome.Carriage{}
	}
	return op.Carriage(g.namingClaim(record))
}

// namingClaim names an operation that is not claimed yet. It can neither send nor record anything.
func (g *Guard) namingClaim(record *ledger.Record) *Claim {
	return &Claim{guard: g, id: record.ID, key: record.Key, history: outcome.History{LookOnly: true}}
}

// carriage is [Operation.Carriage] for a guarded request.
func (x *exchange) carriage(claim *Claim) outcome.Carriage {
	state := &run{claim: claim, key: x.op.Key}
	return x.guard.config.Carriage(forHandler(x.r.WithContext(state.context(x.r.Context())), &x.body))
}

func (c *Claim) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = make(chan struct{})
	c.guard.engine.announce(c.id, c.ended)
	c.renewal = time.AfterFunc(c.guard.config.Lease/3, c.renew)
}

// ID names the operation's record in the ledger.
func (c *Claim) ID() ledger.Digest { return c.id }

// Key returns the operation's key as the ledger holds it: the key itself, or its
// digest if it is over 255 bytes long or is not printable text.
func (c *Claim) Key() string { return c.key }

// DeriveKey returns a key for one step of the operation, such as a call to another
// service. It is the same on every retry, and differs by namespace, scope, key and
// step. It is 32 lower-case hexadecimal digits.
func (c *Claim) DeriveKey(step string) string {
	return identity.DeriveKey(c.id, step)
}

// History implements [outcome.Journal].
func (c *Claim) History() outcome.History {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.history
}

// Now implements [outcome.Journal] with the ledger's clock.
func (c *Claim) Now() time.Time { return c.guard.config.Store.Now() }

// Note implements [outcome.Journal].
func (c *Claim) Note(h outcome.History) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h.LookOnly = c.history.LookOnly
	c.advance(h)
	c.attemptOpen = false
}

// Sending implements [outcome.Journal].
func (c *Claim) Sending(ctx context.Context, h outcome.History) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.history.LookOnly {
		return errLookOnly
	}
	c.advance(h)
	c.attemptOpen = false
	// The claim has usually made this attempt durable already. If the record lagged
	// behind the attempt, a crash would leave a doubt that no recipe could judge.
	if !c.record.InFlight || c.record.Attempts != h.Attempts+1 || c.record.Carriage != h.Carriage {
		next := c.record
		next.Carriage = h.Carriage
		next.InFlight = true
		next.Attempts = h.Attempts + 1
		next.Doubt = h.Doubt
		next.LastAttempt = h.LastAttempt
		if err := c.extend(ctx, next); err != nil {
			return err
		}
	}
	// Checked last, since the swap may have been slow.
	if !c.leaseHolds() {
		return ErrLeaseLost
	}
	c.attemptOpen = true
	return nil
}

// leaseHolds reads both clocks: a suspended machine stops the monotonic one, and
// the ledger's can be set back.
func (c *Claim) leaseHolds() bool {
	return !c.finished && time.Now().Before(c.leaseEnds) && c.Now().Before(c.record.Until)
}

func (c *Claim) renew() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return
	}
	err := c.extend(context.Background(), c.record)
	switch {
	case err == nil:
		c.renewal.Reset(c.guard.config.Lease / 3)
	case errors.Is(err, ErrLeaseLost):
		c.guard.config.Logger.Warn("a running write lost its lease and is unknown until it ends", "operation", c.id)
	default:
		c.renewal.Reset(c.guard.config.Lease / 15)
	}
}

// extend stores next with a new lease, unless the old one has run out.
func (c *Claim) extend(ctx context.Context, next ledger.Record) error {
	if !c.leaseHolds() {
		return ErrLeaseLost
	}
	leaseEnds := time.Now().Add(c.guard.config.Lease)
	next.Until = c.Now().Add(c.guard.config.Lease)
	err := c.swap(ctx, &next)
	switch {
	case isConflict(err):
		c.leaseEnds = time.Time{}
		return ErrLeaseLost
	case err != nil:
		return fmt.Errorf("semel: renew the claim: %w", err)
	}
	c.leaseEnds = leaseEnds
	return nil
}

// swap replaces this claim's version of the record, or deletes it if next is nil.
func (c *Claim) swap(ctx context.Context, next *ledger.Record) error {
	ctx, cancel := ledgerContext(ctx)
	defer cancel()
	for {
		if next != nil {
			next.Token = ledger.NewToken()
		}
		err := c.write(ctx, &c.record, next)
		conflict, isConflict := errors.AsType[*ledger.ConflictError](err)
		switch {
		case isConflict && conflict.Current != nil && slices.Contains(c.unconfirmed, conflict.Current.Token):
			// The conflict is with this claim's own swap, which landed although it reported an error.
			c.record = *conflict.Current
			c.unconfirmed = nil
			if c.record.State != ledger.Running {
				// The ending landed. It may have been replayed since, and its callback
				// must not commit twice.
				return nil
			}
			continue
		case isConflict && conflict.Current != nil && c.isFlaggedVersion(conflict.Current):
			endingLanded := c.record.State == ledger.Running && conflict.Current.State != ledger.Running
			if err := c.adoptFlag(conflict.Current, next); err != nil || endingLanded {
				return err
			}
			continue
		case next == nil, isConflict:
		case err == nil:
			c.record = *next
			c.unconfirmed = nil
			c.guard.engine.recent.remember(next)
		default:
			c.unconfirmed = append(c.unconfirmed, next.Token)
		}
		return err
	}
}
