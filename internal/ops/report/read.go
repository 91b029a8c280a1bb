package report

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/semel/semel/internal/wire/bookkeeping"
	"github.com/semel/semel/internal/wire/observed"
	"github.com/semel/semel/ledger"
)

// DefaultLimit is how many writes a report covers unless it is told otherwise.
const DefaultLimit = 1_000_000

// pageSize is small, since a batch may take half a megabyte.
const pageSize = 32

// Options selects the writes of a report.
type Options struct {
	// Namespace selects one service. The default is all.
	Namespace string
	// Since leaves out the writes that began before it.
	Since time.Time
	// Limit is the most writes to hold in memory. The newest are kept.
	Limit int
}

// traffic is the writes of every node, with their kinds numbered anew.
type traffic struct {
	kinds  []observed.Kind
	writes []observed.Write
	// counted holds the number of writes of each enforced kind.
	counted          map[int]int
	dropped, omitted int

	numbers map[observed.Kind]int
	// since is the earliest start that is still wanted.
	since int64
}

// Read makes a report from the observations in a ledger.
func Read(ctx context.Context, store ledger.Store, options Options) (*Report, error) {
	limit := cmp.Or(options.Limit, DefaultLimit)
	t := &traffic{counted: map[int]int{}, numbers: map[observed.Kind]int{}}
	// A scan may give a record twice, and each of its keys would look repeated.
	seen := map[ledger.Digest]bool{}
	query := ledger.Query{Namespace: bookkeeping.Observations, Since: options.Since, Limit: pageSize}
	for record, err := range ledger.Scan(ctx, store, query) {
		if err != nil {
			return nil, err
		}
		if seen[record.ID] {
			continue
		}
		seen[record.ID] = true
		batch, err := observed.Decode(&record)
		if err != nil {
			return nil, err
		}
		t.add(batch, options)
		if len(t.writes) > limit+limit/4 {
			t.keepNewest(limit)
		}
	}
	t.keepNewest(limit)
	return analyse(t), nil
}

func (t *traffic) add(batch *observed.Batch, options Options) {
	t.dropped += batch.Dropped
	const unwanted = -1
	numbers := make([]int, len(batch.Kinds))
	for i, kind := range batch.Kinds {
		numbers[i] = unwanted
		if options.Namespace == "" || options.Namespace == kind.Namespace {
			numbers[i] = t.number(kind)
		}
	}
	for kind, count := range batch.Counted {
		if numbers[kind] != unwanted {
			t.counted[numbers[kind]] += count
		}
	}
	for _, write := range batch.Writes {
		write.Kind = numbers[write.Kind]
		switch {
		case write.Kind == unwanted, time.UnixMicro(write.Start).Before(options.Since):
		case write.Start < t.since:
			t.omitted++
		default:
			t.writes = append(t.writes, write)
		}
	}
}

func (t *traffic) number(kind observed.Kind) int {
	number, known := t.numbers[kind]
	if !known {
		number = len(t.kinds)
		t.numbers[kind] = number
		t.kinds = append(t.kinds, kind)
	}
	return number
}

// keepNewest puts the writes in the order of their arrival, and keeps the last of them.
func (t *traffic) keepNewest(limit int) {
	slices.SortFunc(t.writes, func(a, b observed.Write) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Took, b.Took))
	})
	if excess := len(t.writes) - limit; excess > 0 {
		t.writes = slices.Delete(t.writes, 0, excess)
		t.omitted += excess
		t.since = t.writes[0].Start
	}
}
