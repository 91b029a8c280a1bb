package retry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/semel/semel/internal/wire/claimed"
	"github.com/semel/semel/internal/wire/evidence"
	"github.com/semel/semel/outcome"
)

const keyMark = evidence.KeyMark

// Lookup is the recipe for a server on which a write can be found by its key. The
// caller puts the key in the write, such as in a reference field. After an unknown
// the recipe reads by key, and answers with the row that it finds, unless that row
// has another key or contradicts the write.
type Lookup struct {
	// Get is the URL to read, absolute or relative to the write's. Each {key} is
	// escaped for its place: the path, the query, or a quoted string in either.
	Get string
	// Found is the JSONPath of the write in the reply, such as $.items[0] or
	// $.items[?@.ref=={key}]. It may be empty if the key is in Get's path; then a
	// 200 is the write and a 404 is its absence.
	Found string
	// Quiet is the longest that a write can take to land and become readable. If
	// set, a write that is missing after that long is sent again. If not, it stays
	// unknown.
	Quiet time.Duration
	// Status is the status to answer with for a write that was found. The default is 200.
	Status int
	// For lists, with commas between them, the other writes that Get can find, as
	// [http.ServeMux] patterns such as "POST /checkout"; "/" stands for all. Without
	// it, only writes to Get's own collection are looked up: /orders?ref={key}
	// speaks for POST /orders, and not for POST /refunds.
	For string
	// ByHeader says that the server stores the key from a header, so that Get finds
	// the write by it. Without it, a miss counts only if the key is in the write's
	// URL or body.
	ByHeader bool
	// Ignore lists, with commas between them, the fields that the server rewrites.
	// A row that differs from the write in any other field is taken for someone
	// else's, and settles nothing.
	Ignore string
}

// Validate reports a mistake in the recipe. Plan returns the same error.
func (l Lookup) Validate() error {
	plain, err := url.Parse(l.url("k"))
	other, _ := url.Parse(l.url("j"))
	switch {
	case l.Get == "":
		return errors.New("a look-up needs a URL to get, such as /orders?ref={key}")
	case err != nil || other == nil:
		return fmt.Errorf("the look-up's URL %q is malformed", l.Get)
	case plain.Host != other.Host || plain.Fragment != "":
		return fmt.Errorf("{key} must be in the path or the query of %q", l.Get)
	case !strings.Contains(l.Get+l.Found, keyMark):
		return fmt.Errorf("the look-up %q would find any write: put {key} in it", l.Get)
	case l.Found == "" && !l.keyInPath():
		return fmt.Errorf("a search answers 200 even when it finds nothing: "+
			"say where %q shows the write, with a JSONPath such as $.items[0]", l.Get)
	case l.Quiet < 0:
		return errors.New("the look-up's quiet period must not be negative")
	case l.Status != 0 && l.Status/100 != 2:
		return fmt.Errorf("a write that was found is answered with a 2xx status, not %d", l.Status)
	}
	if _, err := evidence.FoundPath(l.Found, `"k"`); err != nil {
		return err
	}
	return evidence.CheckPatterns(l.For)
}

// Plan implements [Recipe].
func (l Lookup) Plan(ctx context.Context, op *Operation) (Plan, error) {
	if err := l.Validate(); err != nil {
		return Plan{}, err
	}
	if op.Key == "" {
		return Plain{}.Plan(ctx, op)
	}
	plan := Plan{
		Safety:     outcome.Safety{LookFirst: true, Quiet: l.Quiet, TrustMissing: l.Quiet > 0},
		Lookup:     func(ctx context.Context) (outcome.Finding, outcome.Reply, error) { return l.lookup(ctx, op) },
		Carriage:   offerKey("lookup", op.Request.Header, op.Key),
		needsNoKey: true,
	}
	if l.Quiet == 0 {
		plan.limit = &EvidenceError{
			Cause:     "a write that the look-up does not find may still be on its way",
			Setting:   "Lookup.Quiet",
			Condition: "to the longest that a write can take to land and be readable",
		}
	}
	return plan, nil
}

// Carriage implements [Carrier].
func (Lookup) Carriage(r *http.Request, key string) outcome.Carriage {
	return offerKey("lookup", keyHeaders(r.Header), key)
}

func (l Lookup) keyInPath() bool {
	path, _, _ := strings.Cut(l.Get, "?")
	return strings.Contains(path, keyMark)
}

func (l Lookup) url(key string) string {
	var built strings.Builder
	var inQuery, quoted bool
	for i, literal := range strings.Split(l.Get, keyMark) {
		if i > 0 {
			built.WriteString(escapeKey(key, inQuery, quoted))
		}
		built.WriteString(strings.ReplaceAll(literal, " ", "%20"))
		inQuery = inQuery || strings.Contains(literal, "?")
		quoted = quoted != ((strings.Count(literal, "'")+strings.Count(literal, "%27"))%2 == 1)
	}
	return built.String()
}

func escapeKey(key string, inQuery, quoted bool) string {
	if quoted {
		// As OData and SQL-like filters escape a quote.
		key = strings.ReplaceAll(key, "'", "''")
	}
	escaped := strings.ReplaceAll(url.QueryEscape(key), "+", "%20")
	if !inQuery && strings.Trim(key, ".") == "" {
		return strings.ReplaceAll(escaped, ".", "%2E")
	}
	return escaped
}

// lookup reads the server for an operation's write, and has the result judged.
func (l Lookup) lookup(ctx context.Context, op *Operation) (outcome.Finding, outcome.Reply, error) {
	search, err := l.search(op)
	if err != nil {
		return unsettled(err)
	}
	if gap := search.CollectionGap(); gap != nil {
		return unsettled(gap)
	}
	reply, err := op.Read(ctx, l.url(search.Key), http.Header{"Accept": {"application/json"}})
	if err != nil {
		return unsettled(err)
	}
	result, err := search.Judge(reply)
	if search.Contradicted {
		// The ledger keeps the reason, for a later look-up that has no body to compare.
		op.call.history.DoubtReason = outcome.ReasonRowDiffers
	}
	switch {
	case errors.Is(err, evidence.ErrStatus):
		return unsettled(&ReplyError{Reply: reply})
	case err != nil:
		return unsettled(err)
	case result.Finding == outcome.Missing:
		return outcome.Missing, outcome.Reply{}, nil
	}

	rivals, err := rivalsIn(ctx, op.call.options.Journal)
	if err != nil {
		return unsettled(err)
	}
	if gap := evidence.RivalGap(result.Row, search.Key, rivals); gap != nil {
		return unsettled(gap)
	}
	found := outcome.Reply{Status: cmp.Or(l.Status, http.StatusOK), Header: reply.Header, Body: reply.Body}
	if l.Found != "" {
		found.Header = http.Header{"Content-Type": {"application/json"}}
		found.Body, err = json.Marshal(result.Value)
	}
	return result.Finding, found, err
}

// rivalJournal is a journal that is no claim, and yet knows of other callers' writes.
type rivalJournal interface {
	Rivals(ctx context.Context) ([]outcome.Reply, error)
}

// rivalsIn returns the writes of a key's other callers, as far as a journal knows of them.
func rivalsIn(ctx context.Context, journal outcome.Journal) ([]outcome.Reply, error) {
	if claim := claimed.Of(journal); claim != nil {
		return claim.Rivals(ctx)
	}
	if other, ok := journal.(rivalJournal); ok {
		return other.Rivals(ctx)
	}
	return nil, nil
}

func (l Lookup) search(op *Operation) (*evidence.Search, error) {
	c := op.call
	target, err := op.Request.URL.Parse(strings.ReplaceAll(l.Get, " ", "%20"))
	if err != nil {
		return nil, errors.New("the look-up's URL is malformed")
	}
	write, whole := writeOf(op.Request, maxReadBytes)
	earlier := c.history.Carriage
	// The first release did not record how a key travelled, and trusted every miss.
	unrecorded := earlier == outcome.Carriage{}
	// The ledger lowers a Repeatability-Request-ID.
	sameKey := strings.EqualFold(earlier.Key, headerKey(c.key))
	return &evidence.Search{
		// The write's content holds the caller's key, whatever key its header once had.
		Key:   c.key,
		Write: write,
		// A request that was rebuilt from the ledger only to be looked up has lost its body.
		HasBody:         whole && (op.Request.GetBody != nil || !c.history.LookOnly),
		KeyWasInContent: unrecorded || sameKey && earlier.InContent,
		KeyWasInHeader:  unrecorded || sameKey && isInHeader(earlier),
		Contradicted:    c.history.DoubtReason == outcome.ReasonRowDiffers,
		Age:             c.now().Sub(c.history.FirstSent),
		URL:             target,
		Found:           l.Found,
		For:             l.For,
		ByHeader:        l.ByHeader,
		Ignore:          l.Ignore,
	}, nil
}

// unsettled is the result of a look-up that failed or that proves nothing.
func unsettled(err error) (outcome.Finding, outcome.Reply, error) {
	if gap, ok := errors.AsType[*evidence.Gap](err); ok {
		return outcome.Inconclusive, outcome.Reply{}, (*EvidenceError)(gap)
	}
	return outcome.Unread, outcome.Reply{}, err
}
