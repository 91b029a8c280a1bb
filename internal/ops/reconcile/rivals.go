package reconcile

import (
	"context"
	"fmt"
	"strings"

	"github.com/semel/semel/internal/ops"
	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

// rivals holds, by the ID of an unknown record, the other writes that used its key on
// the same route or path, and whose row a look-up by that key may find. As in
// evidence.Rivals, each is its reply if it was applied, and a zero reply if it may have been.
type rivals map[ledger.Digest][]outcome.Reply

// findRivals reads the ledger once for all of the records, since it may have no index
// of keys. It reads past the job's filter, which could hide a rival.
func (j Job) findRivals(ctx context.Context, records []ledger.Record) (rivals, error) {
	byKey := map[string][]*ledger.Record{}
	for i := range records {
		// Many servers search without regard to case.
		key := strings.ToLower(records[i].Key)
		byKey[key] = append(byKey[key], &records[i])
		// An erased rival has only its key's digest, and its row is still upstream.
		if hidden := identity.HiddenKey(records[i].Key); hidden != key {
			byKey[hidden] = append(byKey[hidden], &records[i])
		}
	}
	found := rivals{}
	all := ops.Filter{States: []ledger.State{ledger.Unknown, ledger.Running, ledger.Done}}
	_, err := ops.Walk(ctx, j.Store, all, "", 0, func(other ledger.Record) error {
		if other.State != ledger.Done {
			other.Reply = outcome.Reply{}
		}
		for _, record := range byKey[strings.ToLower(other.Key)] {
			if record.ID != other.ID && sameCollection(record, &other) {
				found[record.ID] = append(found[record.ID], other.Reply)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the ledger for other callers of the key: %w", err)
	}
	return found, nil
}

func sameCollection(a, b *ledger.Record) bool {
	// An erased record has lost its path, so it may have been in any collection.
	if a.Namespace == b.Namespace && a.Route == b.Route || !b.Erased.IsZero() {
		return true
	}
	_, pathA, known := identity.MethodAndPath(a)
	_, pathB, _ := identity.MethodAndPath(b)
	return known && pathA == pathB
}
