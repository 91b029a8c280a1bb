package retry

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/semel/semel/internal/wire/claimed"
	"github.com/semel/semel/internal/wire/httpmsg"
	"github.com/semel/semel/internal/wire/span"
	"github.com/semel/semel/internal/wire/wait"
	"github.com/semel/semel/outcome"
)

// defaultPause holds back other calls after a throttle that names no wait.
const defaultPause = 125 * time.Millisecond

var errResumeWithoutKey = errors.New("Options.Resume has no Key, and under a new key the write could be applied twice")

// call carries out the steps that [outcome.Next] decides for one request. It
// decides nothing itself: what it learns goes into the history or the policy.
type call struct {
	transport *Transport
	options   Options
	ctx       context.Context
	original  *http.Request
	op        Operation
	plan      Plan
	policy    outcome.Policy
	history   outcome.History
	group     string

	// key is the caller's key, or the one that was made for it. It is empty for a read.
	key string
	// keyless is set if the caller gave the write no key.
	keyless bool
	// carriage is how this call's attempts carry the key.
	carriage outcome.Carriage
	// recalled is set if the write has been in doubt, and the transport must remember that.
	recalled bool
	// doubtedContent is a digest of the body that raised the remembered doubt, if that is known.
	doubtedContent string
	// serverKeepsDoubt is set while every doubt was stated by a Semel server that has the key.
	serverKeepsDoubt bool

	deadline    time.Time // on this process's clock; zero for none
	waited      time.Duration
	readsResume time.Time
	sends       int
	asks        int

	// The last attempt left one of these.
	response *http.Response
	err      error
	// The last look-up left one of these, if it settled nothing.
	lookErr error
	gap     *EvidenceError
	// bodyTaken is set once the request's own body is the base's to close.
	bodyTaken bool
}

func newCall(t *Transport, r *http.Request, options Options) *call {
	c := &call{transport: t, options: options, ctx: r.Context(), original: r, group: r.URL.Host}
	if c.ctx.Value(optionsKey{}) != nil {
		// Whatever the base sends on its own account is not this operation.
		c.ctx = context.WithValue(c.ctx, optionsKey{}, nil)
	}
	if t.PauseGroup != nil {
		c.group = t.PauseGroup(r)
	}
	if options.Deadline > 0 {
		c.deadline = time.Now().Add(options.Deadline)
	}
	if deadline, ok := c.ctx.Deadline(); ok && (c.deadline.IsZero() || deadline.Before(c.deadline)) {
		c.deadline = deadline
	}
	if options.Journal != nil {
		c.history = options.Journal.History()
	}
	c.op = Operation{Request: r.WithContext(c.ctx), StrictMatch: options.StrictMatch, call: c}
	c.op.Request.Header = r.Header.Clone()
	if r.Header == nil {
		c.op.Request.Header = http.Header{}
	}
	return c
}

func (c *call) run() (*http.Response, error) {
	defer func() {
		if !c.bodyTaken {
			closeBody(c.op.Request.Body)
		}
	}()
	if err := c.makePlan(); err != nil {
		return c.unplanned(err)
	}
	if c.plan.Existing != nil {
		c.replace(responseOf(*c.plan.Existing), nil)
		c.history.Looked(outcome.Found, c.now(), c.now(), c.policy)
	}
	for {
		if pause := c.transport.pauses.left(c.group); pause > 0 {
			c.policy.NotBefore = c.now().Add(pause)
		}
		c.policy.Deadline = c.waitLimit()
		c.policy.Cancelled = c.outOfTime()
		step := outcome.Next(c.history, c.policy, c.now())
		if step.Action != outcome.Stop && c.response != nil {
			// The last reply may yet be the answer, and must outlast its attempt.
			c.noteReply(hold(c.response))
		}
		switch step.Action {
		case outcome.Send:
			c.send()
		case outcome.Look:
			c.look()
		case outcome.Wait:
			c.sleep(c.ctx, step.At.Sub(c.now()))
		case outcome.Stop:
			if !c.askServer() {
				return c.conclude(step.At)
			}
		}
	}
}

func (c *call) makePlan() error {
	if httpmsg.IsWrite(c.original) {
		if err := c.chooseKey(); err != nil {
			return err
		}
	}
	if c.history.FirstSent.IsZero() {
		c.history.FirstSent = c.now()
	}
	c.op.History = c.history
	plan, err := c.options.Recipe.Plan(c.ctx, &c.op)
	if err != nil {
		return err
	}
	if plan.LookFirst && c.differsFrom(c.doubtedContent) {
		// The look-up would search for what this body carries, and miss the first copy.
		return &EvidenceError{Cause: "the attempt that is in doubt had another body, so a look-up cannot speak for it"}
	}
	c.plan = plan
	c.policy = outcome.Policy{
		Safety:      plan.Safety,
		StrictMatch: c.options.StrictMatch,
		MaxAttempts: c.history.Attempts - c.history.Polls + c.options.Attempts,
		Backoff:     c.options.Backoff,
		Seed:        rand.Uint64(),
	}
	if c.key != "" {
		c.adoptCarriage()
	}
	return nil
}

// chooseKey gives a write its key, and the doubt that earlier calls left on it.
func (c *call) chooseKey() error {
	c.key = c.options.Key
	if c.options.Resume != nil {
		c.key = cmp.Or(c.options.Resume.Key, c.key)
	}
	var err error
	if c.key == "" {
		c.key, err = httpmsg.HeaderKey(c.original.Header)
	}
	c.keyless = c.key == ""
	c.recall()
	switch {
	case err != nil:
		return err
	case c.key == "" && c.options.Resume != nil:
		return errResumeWithoutKey
	case c.key == "":
		c.key = uuid.NewString()
	}
	c.op.Key = c.key
	c.resumeKey()
	return nil
}

// send makes one attempt. If it lacks the means, it says so in the policy.
func (c *call) send() {
	body, ready := c.prepareAttempt()
	if !ready {
		c.policy.Exhausted = true
		return
	}
	r, traced := span.Attempt(c.ctx, c.op.Request, c.history.Attempts+1)
	c.sends++
	c.gap = nil
	c.lookErr = nil
	attempt := c.newAttempt()
	attempt.ctx = traced.Within(attempt.ctx)
	response, v, err := attempt.send(c.transport.base, r, body)
	c.replace(response, err)
	if address := c.acceptedAt(); address != nil {
		v = c.followAccepted(address)
		response = c.response
		err = c.err
	} else if err == nil {
		v = c.classify()
		if c.options.StreamReply {
			attempt.stream(silenceAllowed(response, c.options.Timeout))
		}
		c.history.Attempts += attemptsBehind(response.Header)
	}
	if r.GetBody == nil && !isEmpty(body) {
		// The body is spent, and a resend would be empty.
		c.policy.Exhausted = true
	}
	if isThrottle(v) {
		c.transport.pauses.extend(c.group, cmp.Or(v.RetryAfter, c.options.Backoff.Base/2, defaultPause))
	}
	if v.Outcome == outcome.Unknown {
		stated := err == nil && response.Header.Get(outcome.Header) != "" && isInHeader(c.carriage)
		c.serverKeepsDoubt = stated && (c.serverKeepsDoubt || !c.history.Doubt)
	}
	traced.EndAttempt(v)
	c.history.Attempted(v, c.now())
	c.note()
}

// prepareAttempt gets what an attempt needs: a share of the budget, a body, and
// its entry in the journal.
func (c *call) prepareAttempt() (body io.ReadCloser, ready bool) {
	last := c.history.Last
	// The budget is for retries that the server did not ask for.
	if c.sends > 0 && last.RetryAfter == 0 && last.Advice != outcome.Poll && !c.options.Budget.Allow() {
		return nil, false
	}
	r := c.op.Request
	body = r.Body
	if c.bodyTaken && r.GetBody != nil {
		var err error
		if body, err = r.GetBody(); err != nil {
			return nil, false
		}
	}
	c.bodyTaken = true
	c.history.Carry(c.carriage)
	if journal := c.options.Journal; journal != nil {
		if err := journal.Sending(c.ctx, c.history); err != nil {
			closeBody(body)
			c.replace(nil, &JournalError{Err: err})
			return nil, false
		}
	}
	return body, true
}

// attemptsBehind is how many attempts a gateway says it made beyond the one that it
// was sent. They count as ours, so that stacked layers do not multiply.
func attemptsBehind(header http.Header) int {
	stated := header[outcome.AttemptsHeader]
	if len(stated) == 0 {
		return 0
	}
	made, err := strconv.ParseUint(stated[0], 10, 8)
	if err != nil {
		return 0
	}
	return max(int(made)-1, 0)
}

func silenceAllowed(response *http.Response, timeout time.Duration) time.Duration {
	if httpmsg.MediaType(response.Header) == "text/event-stream" {
		return 0
	}
	return timeout
}

func isThrottle(v outcome.Verdict) bool {
	switch v.Status {
	case http.StatusTooManyRequests:
		return true
	case http.StatusForbidden:
		return v.Reason == outcome.ReasonThrottled
	default:
		// One write that is still running says nothing of the server's load.
		return v.Status == http.StatusServiceUnavailable && v.RetryAfter > 0 && v.Advice != outcome.Poll
	}
}

func (c *call) look() {
	started := c.now()
	ctx, traced := span.Lookup(c.ctx)
	finding := c.find(ctx)
	c.history.Looked(finding, started, c.now(), c.policy)
	traced.EndLookup(finding, &c.history)
	c.note()
}

// find runs the plan's look-up, and keeps what it found or why it found nothing.
func (c *call) find(ctx context.Context) outcome.Finding {
	c.gap = nil
	c.lookErr = nil
	if c.plan.Lookup == nil {
		return outcome.Inconclusive
	}
	finding, reply, err := c.plan.Lookup(ctx)
	if gap, ok := errors.AsType[*EvidenceError](err); ok {
		c.gap = gap
		return outcome.Inconclusive
	}
	switch {
	case err != nil:
		c.lookErr = err
		return outcome.Unread
	case finding == outcome.Matched && c.policy.StrictMatch:
		c.gap = &EvidenceError{Cause: "the server holds this write's values, but nothing shows who wrote them"}
	case finding == outcome.Found, finding == outcome.Matched:
		c.replace(responseOf(reply), nil)
	}
	return finding
}

func (c *call) replace(response *http.Response, err error) {
	if c.response != nil {
		closeBody(c.response.Body)
	}
	c.response = response
	c.err = err
}

func (c *call) note() {
	if c.options.Journal != nil {
		c.options.Journal.Note(c.history)
	}
	c.remember()
}

// noteReply shows a ledger the reply that raised a doubt, before a later step replaces it.
func (c *call) noteReply(reply outcome.Reply) {
	claim := claimed.Of(c.options.Journal)
	if claim != nil && c.history.Last.Outcome == outcome.Unknown {
		// The body has been decompressed.
		reply.Header = reply.Header.Clone()
		reply.Header.Del("Content-Encoding")
		claim.NoteReply(reply)
	}
}

func (c *call) now() time.Time {
	if c.options.Journal != nil {
		return c.options.Journal.Now()
	}
	return time.Now()
}

func (c *call) outOfTime() bool {
	return c.ctx.Err() != nil || !c.deadline.IsZero() && !time.Now().Before(c.deadline)
}

// waitLimit is the latest that a wait may end, on the history's clock.
func (c *call) waitLimit() time.Time {
	left := time.Until(c.deadline)
	patience := max(c.options.Patience-c.waited, 0)
	switch {
	case c.options.Patience != 0 && (c.deadline.IsZero() || patience < left):
		left = patience
	case c.deadline.IsZero():
		return time.Time{}
	}
	return c.now().Add(left)
}

func (c *call) attemptTimeout() time.Duration {
	if left := time.Until(c.deadline); !c.deadline.IsZero() && (c.options.Timeout < 0 || left < c.options.Timeout) {
		return max(left, 1)
	}
	return c.options.Timeout
}

// sleep waits, and counts that against the call's patience.
func (c *call) sleep(ctx context.Context, d time.Duration) bool {
	c.waited += d
	return wait.Sleep(ctx, d)
}
