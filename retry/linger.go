package retry

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/wire/claimed"
	"github.com/semel/semel/internal/wire/httpmsg"
	"github.com/semel/semel/outcome"
)

var errLingering = fmt.Errorf("%w; still listening for a late answer", context.DeadlineExceeded)

// lingering is the part of an attempt that lets it outlive its call.
type lingering struct {
	call  *call
	claim claimed.Claim
	// unlink stops the call's context from ending the attempt.
	unlink func() bool
	// overdue takes the timeout while the attempt waits for the reply's header.
	overdue   chan struct{}
	sentWhole atomic.Bool
}

// roundTripped is what a base returned.
type roundTripped struct {
	response *http.Response
	err      error
}

// newAttempt returns the call's next attempt. It may linger only if the recipe never
// resends, since a late success could not say which copy it belongs to.
func (c *call) newAttempt() *attempt {
	timeout := c.attemptTimeout()
	claim := claimed.Of(c.options.Journal)
	resends := c.plan.Repeatable || c.plan.TrustMissing
	if claim == nil || resends || c.options.Linger <= 0 || timeout <= 0 || c.ctx.Err() != nil {
		return newAttempt(c.ctx, timeout)
	}
	l := &lingering{call: c, claim: claim, overdue: make(chan struct{})}
	a := &attempt{lingering: l}
	a.ctx, a.cancel = context.WithCancelCause(context.WithoutCancel(c.ctx))
	l.unlink = context.AfterFunc(c.ctx, func() { a.cancel(context.Cause(c.ctx)) })
	a.trace.WroteRequest = func(info httptrace.WroteRequestInfo) { l.sentWhole.Store(info.Err == nil) }
	a.timer = time.AfterFunc(timeout, func() {
		select {
		case l.overdue <- struct{}{}:
		default:
			a.cancel(context.DeadlineExceeded)
		}
	})
	return a
}

// roundTrip returns errLingering if the journal has taken the attempt over.
func (a *attempt) roundTrip(base http.RoundTripper, r *http.Request) (*http.Response, error) {
	l := a.lingering
	if l == nil {
		return base.RoundTrip(r)
	}
	done := make(chan roundTripped, 1)
	go func() {
		response, err := base.RoundTrip(r)
		done <- roundTripped{response, err}
	}()
	select {
	case result := <-done:
		return result.response, result.err
	case <-l.overdue:
	}
	// The rest of a body must not follow later: it is the caller's, and gone once the call ends.
	if l.sentWhole.Load() && l.unlink() && l.claim.Linger(a.late(done)) {
		return nil, errLingering
	}
	a.cancel(context.DeadlineExceeded)
	result := <-done
	return result.response, result.err
}

// late describes the attempt to its new owner.
func (a *attempt) late(done <-chan roundTripped) claimed.Attempt {
	// A copy of the call judges the answer, by the rules that a prompt one would have met.
	judge := *a.lingering.call
	await := func(ctx context.Context) (*http.Response, outcome.Verdict) {
		context.AfterFunc(ctx, a.end)
		result := <-done
		if result.err != nil {
			return nil, outcome.Verdict{Outcome: outcome.Unknown, Reason: lostReason(result.err)}
		}
		judge.response = result.response
		v := judge.classify()
		if v.Outcome != outcome.Applied || httpmsg.CheckStatus(judge.response) != nil {
			closeBody(judge.response.Body)
			return nil, v
		}
		return judge.response, v
	}
	return claimed.Attempt{Limit: judge.options.Linger, Await: await}
}
