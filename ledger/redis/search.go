package redis

import (
	"context"
	_ "embed" // for the script
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	"github.com/redis/rueidis"

	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/ledger/internal/codec"
	"github.com/semel/semel/ledger/internal/listing"
)

// searchStep is how many records of each shard the server reads at once, where it has
// no index of keys. Claims wait meanwhile.
const searchStep = 256

var (
	//go:embed search.lua
	searchSource string
	searchScript = keyEntrySource + searchSource
)

// listByKey is [Store.List] for one key. A look-up relies on it to find a key's other
// callers, so it goes by ID: a record that changes state between pages keeps its place.
func (s *Store) listByKey(ctx context.Context, q ledger.Query) (ledger.Page, error) {
	last, err := hex.DecodeString(q.Cursor)
	if err != nil || len(last) != 0 && len(last) != len(ledger.Digest{}) {
		return ledger.Page{}, listing.BadCursor(q.Cursor)
	}
	ids, err := s.searchKey(ctx, q.Key)
	if err != nil {
		return ledger.Page{}, s.failure("list", err)
	}
	var page ledger.Page
	for _, id := range ids {
		if id <= string(last) {
			continue
		}
		value, err := s.client.Do(ctx, s.get([]byte(id))).AsBytes()
		if rueidis.IsRedisNil(err) {
			continue
		}
		if err != nil {
			return ledger.Page{}, s.failure("list", err)
		}
		row, err := unpack([]byte(id), value)
		if err != nil {
			return ledger.Page{}, err
		}
		if !wantsState(q, row.State) || !listing.Matches(q, &row) {
			continue
		}
		record, err := s.ring.Decode(row)
		if err != nil {
			return ledger.Page{}, err
		}
		page.Records = append(page.Records, record)
		if len(page.Records) == listing.Limit(q) {
			page.Next = hex.EncodeToString(row.ID)
			break
		}
	}
	return page, nil
}

func wantsState(q ledger.Query, number int64) bool {
	return len(q.States) == 0 ||
		slices.ContainsFunc(q.States, func(s ledger.State) bool { return codec.StateNumber(s) == number })
}

// searchKey returns, in order, the IDs of the records that may have a key.
func (s *Store) searchKey(ctx context.Context, key string) ([]string, error) {
	isIndexed := strconv.FormatBool(s.Format() >= ledger.Format2)
	hidden := identity.HiddenKey(key)
	cursors := map[shard]string{}
	for _, shard := range s.shards {
		cursors[shard] = "0"
	}
	var ids []string
	for len(cursors) > 0 {
		shards := slices.Collect(maps.Keys(cursors))
		steps := make([]rueidis.Completed, len(shards))
		for i, shard := range shards {
			steps[i] = s.client.B().Eval().Script(searchScript).Numkeys(2).Key(shard.records, shard.keys).
				Arg(cursors[shard], strconv.Itoa(searchStep), isIndexed, key, hidden).Build()
		}
		for i, result := range s.client.DoMulti(ctx, steps...) {
			answer, err := result.AsStrSlice()
			if err != nil {
				return nil, err
			}
			cursors[shards[i]] = answer[0]
			if answer[0] == "0" {
				delete(cursors, shards[i])
			}
			ids = append(ids, answer[1:]...)
		}
	}
	// A scan may return a record twice.
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
