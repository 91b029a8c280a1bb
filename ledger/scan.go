package ledger

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/semel/semel/internal/wire/bookkeeping"
)

// ListCurrent is [Store.List] for records as they stand now: one whose lease has
// run out is listed, and matched, as unknown.
func ListCurrent(ctx context.Context, store Store, q Query) (Page, error) {
	wanted, since := q.States, q.Since
	if slices.Contains(wanted, Unknown) && !slices.Contains(wanted, Done) {
		// A record turns unknown when its lease ends, which is after its stored time.
		q.Since = time.Time{}
	}
	if slices.Contains(wanted, Unknown) && !slices.Contains(wanted, Running) {
		q.States = append(slices.Clone(wanted), Running)
	}
	page, err := store.List(ctx, q)
	if err != nil {
		return Page{}, err
	}
	now := store.Now()
	for i, record := range page.Records {
		page.Records[i] = record.At(now)
	}
	page.Records = slices.DeleteFunc(page.Records, func(r Record) bool {
		otherState := len(wanted) > 0 && !slices.Contains(wanted, r.State)
		tooEarly := r.Updated.Before(since.Truncate(time.Millisecond))
		tooLate := !q.Before.IsZero() && !r.Updated.Before(q.Before)
		unasked := bookkeeping.Includes(r.Namespace) && q.Namespace != r.Namespace
		return otherState || tooEarly || tooLate || unasked
	})
	return page, nil
}

// Scan yields every record that [ListCurrent] matches, reading a page at a time.
func Scan(ctx context.Context, store Store, q Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		q := q // each iteration starts from the first page
		for {
			page, err := ListCurrent(ctx, store, q)
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, record := range page.Records {
				if !yield(record, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			q.Cursor = page.Next
		}
	}
}

// Summarize is [Store.Count] for records as they stand now: one whose lease has
// run out is counted as unknown.
func Summarize(ctx context.Context, store Store) ([]Group, error) {
	groups, err := store.Count(ctx)
	if err != nil {
		return nil, err
	}
	groups = slices.DeleteFunc(groups, func(g Group) bool {
		return g.State == Running || bookkeeping.Includes(g.Namespace)
	})
	index := make(map[Group]int, len(groups))
	for i, g := range groups {
		key := Group{Namespace: g.Namespace, Route: g.Route, State: g.State, Reason: g.Reason, Period: g.Period.UTC()}
		index[key] = i
	}
	q := Query{States: []State{Running}, Limit: 1000}
	for {
		page, err := store.List(ctx, q)
		if err != nil {
			return nil, err
		}
		for _, stored := range page.Records {
			if bookkeeping.Includes(stored.Namespace) {
				continue
			}
			r := stored.At(store.Now())
			key := Group{
				Namespace: r.Namespace,
				Route:     r.Route,
				State:     r.State,
				Reason:    r.Reason,
				Period:    r.Updated.Truncate(GroupPeriod).UTC(),
			}
			i, ok := index[key]
			if !ok {
				i = len(groups)
				index[key] = i
				groups = append(groups, key)
			}
			groups[i].Count++
			if groups[i].Oldest.IsZero() || r.Updated.Before(groups[i].Oldest) {
				groups[i].Oldest = r.Updated
			}
		}
		if page.Next == "" {
			return groups, nil
		}
		q.Cursor = page.Next
	}
}
