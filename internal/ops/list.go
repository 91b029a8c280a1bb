package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/wire/bookkeeping"
	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/ledger"
)

const (
	// A page may hold a reply of 1 MiB for each of its records.
	maxPageSize = 250
	// The SQL stores sort all open records for each page, so a long walk takes larger
	// pages for as long as its records are small.
	maxLightPageSize    = 2000
	maxLightRecordBytes = 4 << 10
)

// Walk calls visit for the matching records after a cursor, until there are no more
// or it has made limit calls; 0 is no limit. It returns the cursor to go on from,
// or "" at the end. The first page of a search has every settled operation whose whole
// key is the text, even if they exceed the limit.
func Walk(
	ctx context.Context,
	store ledger.Store,
	f Filter,
	cursor string,
	limit int,
	visit func(ledger.Record) error,
) (string, error) {
	switch {
	case f.SearchesOnlyOpen():
		return walkSearch(ctx, store, f, cursor, limit, visit)
	case f.PossibleDuplicate && len(f.States) == 0:
		return walkDuplicates(ctx, store, f, cursor, limit, visit)
	default:
		return walk(ctx, store, f.narrowed(), cursor, limit, visit)
	}
}

func walk(
	ctx context.Context,
	store ledger.Store,
	f Filter,
	cursor string,
	limit int,
	visit func(ledger.Record) error,
) (string, error) {
	q := f.query()
	q.Cursor = cursor
	q.Limit = maxPageSize
	if limit > 0 && f.Reason == "" && !f.readsContent() {
		q.Limit = min(limit, maxPageSize)
	}
	isMatch := f.matcher()
	for left := limit; ; {
		page, err := ledger.ListCurrent(ctx, store, q)
		if err != nil {
			return "", err
		}
		nextSize := pageSizeAfter(page.Records)
		matches := slices.DeleteFunc(page.Records, func(r ledger.Record) bool { return !isMatch(&r) })
		if limit > 0 && len(matches) > left && q.Limit > left {
			// A cursor can only point at the end of a page, so ask for a shorter one.
			q.Limit = max(left, q.Limit/2)
			continue
		}
		for _, record := range matches {
			if err := visit(record); err != nil {
				return "", err
			}
		}
		left -= len(matches)
		q.Cursor = page.Next
		if q.Cursor == "" || limit > 0 && left <= 0 {
			return q.Cursor, nil
		}
		if limit == 0 || len(matches) == 0 {
			q.Limit = min(nextSize, 8*q.Limit)
		}
	}
}

func pageSizeAfter(records []ledger.Record) int {
	for i := range records {
		if len(records[i].Request)+len(records[i].Reply.Body) > maxLightRecordBytes {
			return maxPageSize
		}
	}
	return maxLightPageSize
}

// Matches reports whether a record, as it stands at a time, is one that the filter
// selects. A search looks at it whatever its state.
func (f Filter) Matches(record ledger.Record, now time.Time) bool {
	r := record.At(now)
	if !f.SearchesOnlyOpen() {
		f = f.narrowed()
	}
	return f.allows(r.State) &&
		(f.Namespace == "" || r.Namespace == f.Namespace) &&
		(f.Route == "" || r.Route == f.Route) &&
		(f.Key == "" || r.Key == f.Key || r.Key == identity.HiddenKey(f.Key)) &&
		!r.Updated.Before(f.Since) &&
		(f.Before.IsZero() || r.Updated.Before(f.Before)) &&
		f.matcher()(&r)
}

// Listing is one page of operations, with the totals of all pages.
type Listing struct {
	Operations []Operation
	// Next is the cursor of the next page, or "" after the last.
	Next string
	// Total counts the matches, and Settleable those among them that wait for a person.
	Total, Settleable int
	// Coverage says what a search left out. It is empty if nothing was.
	Coverage string
}

// Browse is [List] with exact totals.
func Browse(ctx context.Context, store ledger.Store, f Filter, cursor string, limit int) (Listing, error) {
	var listing Listing
	var err error
	if listing.Operations, listing.Next, err = List(ctx, store, f, cursor, limit); err != nil {
		return Listing{}, err
	}
	if f.SearchesOnlyOpen() {
		listing.Coverage = OnlyOpenSearched
	}
	if cursor == "" && listing.Next == "" {
		listing.Total = len(listing.Operations)
		for _, op := range listing.Operations {
			if op.Settleable {
				listing.Settleable++
			}
		}
		return listing, nil
	}
	groups, err := Summarize(ctx, store, f, ByRoute)
	if err != nil {
		return Listing{}, err
	}
	listing.Total, listing.Settleable = Totals(groups)
	return listing, nil
}

// List is [Walk] into a slice.
func List(
	ctx context.Context,
	store ledger.Store,
	f Filter,
	cursor string,
	limit int,
) (found []Operation, next string, err error) {
	next, err = Walk(ctx, store, f, cursor, limit, func(r ledger.Record) error {
		found = append(found, Describe(r, store.Now()))
		return nil
	})
	return found, next, err
}

// Get returns an operation's record, or [ledger.ErrNotFound]. Semel's own records are no operations.
func Get(ctx context.Context, store ledger.Store, id ledger.Digest) (ledger.Record, error) {
	record, err := store.Get(ctx, id)
	if err == nil && bookkeeping.Includes(record.Namespace) {
		return ledger.Record{}, ledger.ErrNotFound
	}
	return record, err
}

// Find returns the record that has an ID or, failing that, a key.
func Find(ctx context.Context, store ledger.Store, namespace, idOrKey string) (ledger.Record, error) {
	if id, isID := ParseID(idOrKey); isID {
		if record, err := Get(ctx, store, id); !errors.Is(err, ledger.ErrNotFound) {
			return record, err
		}
	}
	var found []Operation
	if idOrKey != "" {
		var err error
		found, _, err = List(ctx, store, Filter{Namespace: namespace, Key: idOrKey}, "", 2)
		if err != nil {
			return ledger.Record{}, err
		}
	}
	switch len(found) {
	case 0:
		return ledger.Record{}, fmt.Errorf("no operation has the id or key %q: it never came, "+
			"went to another ledger, was not applied, or is past its retention; see semel ops list", idOrKey)
	case 1:
		return store.Get(ctx, found[0].ID)
	default:
		return ledger.Record{}, fmt.Errorf("several operations have the key %q: "+
			"find the id with semel ops list --key", idOrKey)
	}
}
