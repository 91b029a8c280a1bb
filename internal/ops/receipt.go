package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/wire/bookkeeping"
	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

const (
	// MaxDecisions is how many decisions [Settler.SettleOnce] takes.
	MaxDecisions = 50_000
	// The ledger keeps 1 MiB of a reply, and the rest of a receipt needs a little of it.
	maxResultsBytes = outcome.MaxReplyBody - 64<<10
)

// Why a request to settle gets no finished receipt.
var (
	ErrKeyReused = errors.New("its key was already used for other decisions")
	// ErrStillSettling means that an earlier request with the key has not ended.
	ErrStillSettling = errors.New("the first request with its key is still being carried out")
	// ErrReceiptLost means that the decisions were carried out, and their result could not be stored.
	ErrReceiptLost = errors.New("the result could not be stored")
)

// RequestError means that decisions were not tried, because of what they say.
type RequestError struct{ Err error }

func (e *RequestError) Error() string { return e.Err.Error() }
func (e *RequestError) Unwrap() error { return e.Err }

// Receipt is the stored result of one request to settle. It is kept for [semel.DefaultRetention].
type Receipt struct {
	ID ledger.Digest `json:"id"`
	At time.Time     `json:"at"`
	By string        `json:"by"`
	// Verdict and Note are set if all the decisions agree on them.
	Verdict outcome.Outcome `json:"verdict,omitempty"`
	Note    string          `json:"note,omitempty"`
	DryRun  bool            `json:"dry_run,omitempty"`
	// Total counts the decisions.
	Total int `json:"total"`
	// Finished is false while the request runs. The members below are then zero.
	Finished bool `json:"finished"`
	// Interrupted is set if the process that ran the request stopped. Some decisions may
	// have been carried out. A repeat of the request carries out the rest, and counts
	// the earlier ones as unchanged.
	Interrupted bool `json:"interrupted,omitempty"`

	// In a dry run, Settled and Flagged count what would be.
	Settled   int `json:"settled"`
	Unchanged int `json:"unchanged"`
	Flagged   int `json:"flagged"`
	Refused   int `json:"refused"`
	// InDoubt counts the refused verdicts that the ledger may have stored before it failed.
	InDoubt int `json:"in_doubt,omitempty"`
	// MayLand counts the writes called not applied that may take effect until MayLandUntil.
	MayLand      int       `json:"may_land"`
	MayLandUntil time.Time `json:"may_land_until,omitzero"`
	// Results are in the order of the decisions. If they are too many to store, those that
	// need a look are kept first, and Omitted counts the rest. They are stored without Key,
	// Summary and Earlier, which erasing an operation would not reach here.
	Results []Settlement `json:"results"`
	Omitted int          `json:"omitted"`

	// Replayed is set if an earlier request with the key made the receipt.
	Replayed bool `json:"-"`
}

// ReceiptID returns the ID that the receipt of a key has.
func ReceiptID(key string) ledger.Digest {
	return ledger.NewID(bookkeeping.Receipts, ledger.Digest{}, identity.StoredKey(key))
}

// SettleOnce is [Settler.Settle] under Semel's own guard: every request with the same key
// and decisions gets the same receipt, on any node. Each decision must have an ID and a
// version, which is what makes an interrupted request safe to run again. It does not stop
// halfway when ctx ends.
func (s Settler) SettleOnce(ctx context.Context, key string, decisions []Decision) (Receipt, error) {
	receipt, err := s.newReceipt(key, decisions)
	if err != nil {
		return Receipt{}, &RequestError{err}
	}
	// The guard's faults come back as errors, and its one warning is about unknown writes.
	guard, err := semel.New(semel.Config{
		Store:  s.Store,
		Name:   bookkeeping.Receipts,
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return Receipt{}, err
	}
	ctx = context.WithoutCancel(ctx)
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = guard.Shutdown(ctx) // a result that is not stored by then leaves the receipt interrupted
	}()

	claim, result, err := guard.Begin(ctx, semel.Operation{
		Key:     key,
		Payload: s.digest(decisions),
		Details: receipt.details(),
		Resume:  true,
	})
	if err != nil {
		return Receipt{}, refusalOf(err)
	}
	if claim != nil {
		receipt.Interrupted = claim.History().Doubt
		if result, err = s.settleClaimed(ctx, claim, receipt, decisions); err != nil {
			return Receipt{}, err
		}
	}
	receipt, err = decodeReceipt(result.Reply)
	receipt.Replayed = result.Replayed
	return receipt, err
}

func (s Settler) newReceipt(key string, decisions []Decision) (Receipt, error) {
	switch {
	case key == "":
		return Receipt{}, errors.New("the request has no key")
	case len(decisions) == 0:
		return Receipt{}, errors.New("no operation is named: give at least one")
	case len(decisions) > MaxDecisions:
		return Receipt{}, fmt.Errorf("at most %d can be settled at once: give fewer, or use semel ops settle",
			MaxDecisions)
	}
	receipt := Receipt{
		ID:      ReceiptID(key),
		At:      s.Store.Now().UTC().Truncate(time.Millisecond),
		By:      s.By,
		Verdict: decisions[0].Outcome,
		Note:    decisions[0].Note,
		DryRun:  s.DryRun,
		Total:   len(decisions),
	}
	for _, d := range decisions {
		if d.ID.IsZero() || d.Version == "" {
			return Receipt{}, atRow(d.Row, errors.New("an operation is named without its id or its version"))
		}
		if d.Outcome != receipt.Verdict {
			receipt.Verdict = ""
		}
		if d.Note != receipt.Note {
			receipt.Note = ""
		}
	}
	return receipt, nil
}

// digest tells a repeat of a request from another one under the same key.
func (s Settler) digest(decisions []Decision) []byte {
	sum := ledger.Sum(s.By, strconv.FormatBool(s.DryRun))
	for _, d := range decisions {
		var reply outcome.Reply
		if d.Reply != nil {
			reply = *d.Reply
		}
		sum = ledger.Sum(string(sum[:]), string(d.ID[:]), d.Version, string(d.Outcome), d.Note,
			strconv.FormatInt(d.Updated.UnixMilli(), 10), strconv.Itoa(reply.Status), string(reply.Body))
	}
	return []byte(sum.String())
}

func refusalOf(err error) error {
	problem, isProblem := errors.AsType[*semel.Problem](err)
	switch {
	case !isProblem:
		return err
	case problem.Code == semel.CodeKeyReused:
		return ErrKeyReused
	case problem.Code == semel.CodeInProgress:
		return ErrStillSettling
	case problem.Err != nil:
		return problem.Err
	default:
		return err
	}
}

func (s Settler) settleClaimed(
	ctx context.Context,
	claim *semel.Claim,
	receipt Receipt,
	decisions []Decision,
) (semel.Result, error) {
	results, err := s.Settle(ctx, decisions)
	if err != nil {
		// Nothing was changed, so the key is free for a corrected request. If freeing it
		// fails, the receipt says that it was interrupted.
		unrun := outcome.Verdict{Outcome: outcome.NotApplied, Reason: outcome.ReasonDeclared}
		_, _ = claim.Finish(ctx, unrun, outcome.Reply{})
		return semel.Result{}, &RequestError{err}
	}
	var body []byte
	err = receipt.finish(results)
	if err == nil {
		body, err = json.Marshal(receipt)
	}
	verdict := outcome.Verdict{Outcome: outcome.Applied, Reason: outcome.ReasonAccepted}
	if err != nil {
		verdict = outcome.Verdict{Outcome: outcome.Unknown, Reason: outcome.ReasonError}
	}
	result, finishErr := claim.Finish(ctx, verdict, outcome.Reply{Status: http.StatusOK, Body: body})
	if err := errors.Join(err, finishErr); err != nil {
		return semel.Result{}, fmt.Errorf("%w: %w", ErrReceiptLost, err)
	}
	return result, nil
}

// finish counts the results, and keeps as many of them as can be stored.
func (r *Receipt) finish(results []Settlement) error {
	var effects map[Effect]int
	effects, r.MayLand, r.MayLandUntil = Tally(results)
	r.Finished = true
	r.Settled = effects[Settled] + effects[WouldSettle]
	r.Unchanged = effects[Unchanged]
	r.Flagged = effects[Flagged] + effects[WouldFlag]
	r.Refused = effects[Refused]
	r.InDoubt = CountInDoubt(results)

	isKept := make([]bool, len(results))
	room := maxResultsBytes
	for _, effect := range [...]Effect{Flagged, WouldFlag, Refused, Unchanged, Settled, WouldSettle} {
		for i := 0; i < len(results) && room > 0; i++ {
			if results[i].Effect != effect {
				continue
			}
			results[i].Key = ""
			results[i].Summary = ""
			results[i].Earlier = nil
			encoded, err := json.Marshal(results[i])
			if err != nil {
				return err
			}
			room -= len(encoded) + len(",")
			isKept[i] = room >= 0
		}
	}
	for i, result := range results {
		if isKept[i] {
			r.Results = append(r.Results, result)
		}
	}
	r.Omitted = len(results) - len(r.Results)
	return nil
}

// details returns what the ledger holds of a receipt until it is finished.
func (r Receipt) details() map[string]string {
	return map[string]string{
		"by":      r.By,
		"verdict": string(r.Verdict),
		"dry_run": strconv.FormatBool(r.DryRun),
		"total":   strconv.Itoa(r.Total),
	}
}

func decodeReceipt(reply outcome.Reply) (Receipt, error) {
	var receipt Receipt
	if err := json.Unmarshal(reply.Body, &receipt); err != nil {
		return Receipt{}, fmt.Errorf("read a stored receipt: %w", err)
	}
	return receipt, nil
}

func receiptOf(r ledger.Record) (Receipt, error) {
	if r.State == ledger.Done {
		return decodeReceipt(r.Reply)
	}
	total, err := strconv.Atoi(r.Details["total"])
	if err != nil {
		return Receipt{}, fmt.Errorf("read a stored receipt: %w", err)
	}
	return Receipt{
		ID:          r.ID,
		At:          r.FirstSent.UTC(),
		By:          r.Details["by"],
		Verdict:     outcome.Outcome(r.Details["verdict"]),
		DryRun:      r.Details["dry_run"] == "true",
		Total:       total,
		Interrupted: r.State == ledger.Unknown,
	}, nil
}

// ReadReceipt returns a receipt, finished or not, or [ledger.ErrNotFound].
func ReadReceipt(ctx context.Context, store ledger.Store, id ledger.Digest) (Receipt, error) {
	record, err := store.Get(ctx, id)
	if err != nil {
		return Receipt{}, err
	}
	if record.Namespace != bookkeeping.Receipts || record.State == ledger.Released || record.Expired(store.Now()) {
		return Receipt{}, ledger.ErrNotFound
	}
	return receiptOf(record.At(store.Now()))
}

// NameResults gives some of a receipt's results the Key and Summary that their operations
// have now. One whose operation is gone is left as it is.
func NameResults(ctx context.Context, store ledger.Store, results []Settlement) error {
	for i := range results {
		record, err := store.Get(ctx, results[i].ID)
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return err
		}
		results[i].Key = record.Key
		results[i].Summary = record.Summary
	}
	return nil
}

// ListReceipts returns a page of the finished receipts, without their results, and counts them all.
func ListReceipts(
	ctx context.Context,
	store ledger.Store,
	cursor string,
	limit int,
) (receipts []Receipt, next string, total int, err error) {
	counts, err := store.Count(ctx)
	if err != nil {
		return nil, "", 0, err
	}
	finished := Filter{Namespace: bookkeeping.Receipts, States: []ledger.State{ledger.Done}}
	for _, c := range counts {
		if finished.covers(c) {
			total += c.Count
		}
	}
	if total == 0 {
		return nil, "", 0, nil
	}
	next, err = Walk(ctx, store, finished, cursor, limit, func(r ledger.Record) error {
		receipt, err := receiptOf(r)
		receipt.Results = nil
		receipts = append(receipts, receipt)
		return err
	})
	return receipts, next, total, err
}
