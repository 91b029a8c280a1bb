package evidence

import (
	"context"
	"fmt"

	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

// Rivals returns what the ledger has of other callers' writes under a record's key:
// the reply of one that was applied, and a zero reply for one that may have been.
// Where no index holds keys, this reads the namespace through.
func Rivals(ctx context.Context, store ledger.Store, record *ledger.Record) ([]outcome.Reply, error) {
	var replies []outcome.Reply
	for other, err := range ledger.Scan(ctx, store, ledger.Query{Namespace: record.Namespace, Key: record.Key}) {
		switch {
		case err != nil:
			return nil, fmt.Errorf("read the ledger for other callers of the key: %w", err)
		case other.ID == record.ID:
		case other.State == ledger.Done:
			replies = append(replies, other.Reply)
		case other.State == ledger.Running, other.State == ledger.Unknown:
			replies = append(replies, outcome.Reply{})
		}
	}
	return replies, nil
}

// RivalGap returns nil if a row is known not to be that of another caller who used the key.
func RivalGap(row any, key string, rivals []outcome.Reply) *Gap {
	for _, rival := range rivals {
		theirs, err := decode(rival.Body)
		if err != nil || !isOtherRow(theirs, row, key) {
			return &Gap{Cause: "another caller used this key too, and the row that the look-up found may be theirs"}
		}
	}
	return nil
}

func isOtherRow(theirs, row any, key string) bool {
	theirs, row = align(theirs, row, key)
	theirID := textOf(foldMembers(theirs)["id"])
	rowID := textOf(foldMembers(row)["id"])
	if theirID != "" && rowID != "" {
		// The ID outranks the values, which may have been edited since.
		return theirID != rowID
	}
	c := comparison{skips: isServerOwned}
	return c.difference(theirs, row) != ""
}
