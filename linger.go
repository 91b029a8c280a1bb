package semel

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/semel/semel/internal/wire/claimed"
	"github.com/semel/semel/internal/wire/history"
	"github.com/semel/semel/internal/wire/httpmsg"
	"github.com/semel/semel/internal/wire/memory"
	"github.com/semel/semel/internal/wire/wait"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

const (
	// lingerBytes is what a lingering attempt holds: a connection with its buffers and
	// goroutines, and the request's header.
	lingerBytes = 64 << 10
	// lateBodyTimeout bounds the reading of a late reply's body. Past it, the reply is
	// recorded without one.
	lateBodyTimeout = 10 * time.Second
)

// Linger implements [claimed.Claim]. The record is unknown meanwhile, and turns done if
// the attempt succeeds. A shutdown does not wait for that.
func (c innerClaim) Linger(attempt claimed.Attempt) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished || c.work != nil || c.ended == nil {
		return false
	}
	if !c.guard.engine.linger(c.guard.budget().Held(), func(ctx context.Context) { c.listen(ctx, attempt) }) {
		c.guard.config.Logger.Warn("no room to wait for a late answer; the attempt was broken off", "operation", c.id)
		return false
	}
	c.lingersUntil = c.Now().Add(attempt.Limit)
	return true
}

// linger runs listen in the background, and reports false if there is no room for it.
// Lingering attempts get at most half of the pool, so that they cannot starve live work.
func (e *engine) linger(pool *memory.Pool, listen func(context.Context)) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped.Err() != nil || (e.lingering+1)*lingerBytes > pool.Size()/2 {
		return false
	}
	lease, ok := pool.TryTake(lingerBytes)
	if !ok {
		return false
	}
	e.lingering++
	e.background.Go(func() {
		defer lease.Release()
		listen(e.stopped)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.lingering--
	})
	return true
}

// listen waits for a lingering attempt, and records how it ended.
func (c *Claim) listen(stopped context.Context, attempt claimed.Attempt) {
	ctx, cancel := context.WithTimeout(stopped, attempt.Limit)
	defer cancel()
	select {
	case <-c.ended:
	case <-ctx.Done():
	}
	// The claim may still be offering its own ending to the ledger, so a copy does the rest.
	c.mu.Lock()
	late := &Claim{guard: c.guard, id: c.id, key: c.key, record: c.record, history: c.history}
	c.mu.Unlock()
	if late.history.Conclusion().Outcome == outcome.Applied {
		// A look-up has found the write.
		cancel()
	}

	response, v := attempt.Await(ctx)
	if response == nil {
		if ctx.Err() == nil {
			late.stopListening(ctx, v)
		}
		return
	}
	defer time.AfterFunc(lateBodyTimeout, cancel).Stop()
	reply, lease := c.guard.readLateReply(ctx, response)
	defer lease.Release()
	late.history.Doubt = false
	late.history.Last = v
	late.history.LastAttempt = late.Now()
	late.recordLateSuccess(stopped, reply)
}

// readLateReply returns the reply as the ledger keeps it, and the memory that it holds.
func (g *Guard) readLateReply(ctx context.Context, response *http.Response) (outcome.Reply, memory.Lease) {
	defer func() { _ = response.Body.Close() }() // nothing more is wanted from it
	reply := outcome.Reply{Status: response.StatusCode, Header: response.Header, BodyOmitted: true}
	limit := g.config.MaxReply
	if response.ContentLength > limit || httpmsg.MediaType(reply.Header) == "text/event-stream" {
		return g.storable(reply, limit), memory.Lease{}
	}
	var body memory.Spool
	body.Init(g.budget(), response.ContentLength)
	defer body.Close()
	var lease memory.Lease
	size, err := body.ReadFrom(io.LimitReader(response.Body, limit+1))
	if err == nil {
		lease, err = g.budget().Held().Take(ctx, size*memory.RecordCopies)
	}
	if err == nil {
		reply.Body, err = body.Bytes()
		reply.BodyOmitted = err != nil
	}
	return g.storable(reply, limit), lease
}

// stopListening corrects the record's time of the attempt, which ended early without
// success. The write stays unknown: a caller has been told so, and doubt sticks.
func (c *Claim) stopListening(ctx context.Context, v outcome.Verdict) {
	c.guard.config.Logger.InfoContext(ctx, "a write that had timed out ended without success, and stays unknown",
		"operation", c.id, "status", v.Status)
	if c.record.State != ledger.Unknown {
		return
	}
	next := c.record
	next.History = history.Add(superseding(&next), attemptEvent(history.LateAnswer, v, c.Now()))
	next.LastAttempt = c.Now()
	// If this fails, or someone has changed the record, the later time stands, which is safe.
	_ = c.swap(ctx, &next)
}

// recordLateSuccess keeps trying while the ledger is away, or a look-up has the key.
func (c *Claim) recordLateSuccess(stopped context.Context, reply outcome.Reply) {
	ctx, cancel := context.WithTimeout(stopped, maxRepairTime)
	defer cancel()
	logger := c.guard.config.Logger.With("operation", c.id, "route", c.record.Route)
	for tries := 1; ; tries++ {
		err := c.storeLateSuccess(ctx, reply)
		switch {
		case err == nil:
			logger.InfoContext(ctx, "a late answer showed that an unknown write was applied")
			return
		case errors.Is(err, errContradicted):
			logger.ErrorContext(ctx, "a write succeeded late, after its key was freed and used again: "+
				"check the upstream for a second copy")
			return
		case !wait.Sleep(ctx, wait.Doubling(20*time.Millisecond, time.Second, tries)):
			logger.ErrorContext(ctx, "a write succeeded late, but that could not be recorded: settle it as applied",
				"error", err)
			return
		}
	}
}

func (c *Claim) storeLateSuccess(ctx context.Context, reply outcome.Reply) error {
	current, err := c.guard.read(context.WithoutCancel(ctx), c.id)
	if err != nil {
		return err
	}
	// A key that a person freed, and that was sent again, has a first send of its own.
	if holdsKey(current, c.Now()) && current.FirstSent.UnixMilli() != c.record.FirstSent.UnixMilli() {
		return c.flagLateSuccess(ctx, current)
	}
	if current != nil && !current.Erased.IsZero() {
		// The outcome is recorded, but not what an operator has removed.
		c.record = *current
		reply = outcome.Reply{Status: reply.Status, BodyOmitted: true}
	}
	_, err = c.storeLate(ctx, current, reply)
	return err
}
