package redis

import (
	"context"
	"encoding/hex"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"github.com/redis/rueidis"

	"github.com/semel/semel/internal/wire/memory"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/ledger/internal/codec"
	"github.com/semel/semel/ledger/internal/listing"
	"github.com/semel/semel/outcome"
)

const (
	// A step is how many records are read at once, and maxSteps how many steps a
	// page may take to find its matches before it is returned short.
	step     = 512
	maxSteps = 32

	entrySize = rankSize + len(ledger.Digest{})
)

// Get implements [ledger.Store].
func (s *Store) Get(ctx context.Context, id ledger.Digest) (ledger.Record, error) {
	if memory.IsSmallOnly(ctx) {
		measure := s.client.B().Hstrlen().Key(s.shards[shardOf(id[:])].records).Field(string(id[:])).Build()
		size, err := s.client.Do(ctx, measure).AsInt64()
		if err != nil {
			return ledger.Record{}, s.failure("read", err)
		}
		if size > memory.Small {
			return ledger.Record{}, &memory.LargeError{Size: size}
		}
	}
	value, err := s.client.Do(ctx, s.get(id[:])).AsBytes()
	if rueidis.IsRedisNil(err) {
		return ledger.Record{}, s.watch.missing()
	}
	if err != nil {
		return ledger.Record{}, s.failure("read", err)
	}
	row, err := unpack(id[:], value)
	if err != nil {
		return ledger.Record{}, err
	}
	return s.ring.Decode(row)
}

func (s *Store) get(id []byte) rueidis.Completed {
	return s.client.B().Hget().Key(s.shards[shardOf(id)].records).Field(string(id)).Build()
}

// List implements [ledger.Store]. It lists state by state, open ones first, and
// settled records by their expiry, latest first. A cursor is an entry of the index.
// A search by key that may find applied writes lists them by ID instead.
func (s *Store) List(ctx context.Context, q ledger.Query) (ledger.Page, error) {
	if q.Key != "" && !listing.SkipsDone(q) {
		return s.listByKey(ctx, q)
	}
	cursor, err := hex.DecodeString(q.Cursor)
	if err != nil || len(cursor) != 0 && len(cursor) != entrySize {
		return ledger.Page{}, listing.BadCursor(q.Cursor)
	}
	var page ledger.Page
	limit := listing.Limit(q)
	steps := 0
	for number := int64(codec.StateQueued); number <= codec.StateDone; number++ {
		below := string([]byte{byte(number + 1)})
		if len(cursor) > 0 && number == int64(cursor[0]) {
			below = string(cursor)
		}
		alreadyListed := len(cursor) > 0 && number < int64(cursor[0])
		for more := wantsState(q, number) && !alreadyListed; more; steps++ {
			var rows []entry
			size := step
			if steps < codec.StateDone {
				size = min(step, limit) // most queries match all that they read
			}
			if rows, below, err = s.readBelow(ctx, number, below, size); err != nil {
				return ledger.Page{}, s.failure("list", err)
			}
			for _, e := range rows {
				if !listing.Matches(q, &e.row) {
					continue
				}
				record, err := s.ring.Decode(e.row)
				if err != nil {
					return ledger.Page{}, err
				}
				page.Records = append(page.Records, record)
				if len(page.Records) == limit {
					page.Next = hex.EncodeToString([]byte(e.position))
					return page, nil
				}
			}
			more = below != ""
			if more && steps >= maxSteps {
				page.Next = hex.EncodeToString([]byte(below))
				return page, nil
			}
		}
	}
	return page, nil
}

// entry is a record and its position in the index.
type entry struct {
	position string
	row      codec.Row
}

// readBelow reads about size records of one state that follow a position, and
// returns the position to go on from, or "" after the last.
func (s *Store) readBelow(
	ctx context.Context,
	state int64,
	below string,
	size int,
) (entries []entry, next string, err error) {
	positions, next, err := s.positionsBelow(ctx, state, below, size)
	if err != nil || len(positions) == 0 {
		return nil, "", err
	}
	gets := make([]rueidis.Completed, len(positions))
	for i, position := range positions {
		gets[i] = s.get([]byte(position[rankSize:]))
	}
	for i, result := range s.client.DoMulti(ctx, gets...) {
		value, err := result.AsBytes()
		if rueidis.IsRedisNil(err) {
			continue
		}
		if err != nil {
			return nil, "", err
		}
		row, err := unpack([]byte(positions[i][rankSize:]), value)
		if err != nil {
			return nil, "", err
		}
		if row.State == state {
			entries = append(entries, entry{positions[i], row})
		}
	}
	return entries, next, nil
}

// positionsBelow merges the shards' indexes. The merge is whole only down to the
// highest position at which a shard's answer was cut off.
func (s *Store) positionsBelow(
	ctx context.Context,
	state int64,
	below string,
	size int,
) (positions []string, next string, err error) {
	each := size/len(s.shards) + 4
	ranges := make([]rueidis.Completed, len(s.shards))
	for i, shard := range s.shards {
		ranges[i] = s.client.B().
			Zrevrangebylex().
			Key(shard.index).
			Max("("+below).
			Min("["+string([]byte{byte(state)})).
			Limit(0, int64(each)).
			Build()
	}
	for _, result := range s.client.DoMulti(ctx, ranges...) {
		found, err := result.AsStrSlice()
		if err != nil {
			return nil, "", err
		}
		positions = append(positions, found...)
		if len(found) == each {
			next = max(next, found[each-1])
		}
	}
	positions = slices.DeleteFunc(positions, func(position string) bool { return position < next })
	slices.Sort(positions)
	slices.Reverse(positions)
	return positions, next, nil
}

// Count implements [ledger.Store].
func (s *Store) Count(ctx context.Context) ([]ledger.Group, error) {
	groups, err := s.countSettled(ctx)
	if err != nil {
		return nil, s.failure("read", err)
	}
	places := map[ledger.Group]int{}
	q := ledger.Query{States: []ledger.State{ledger.Queued, ledger.Running, ledger.Unknown}, Limit: 4 * step}
	for {
		page, err := s.List(ctx, q)
		if err != nil {
			return nil, err
		}
		for _, r := range page.Records {
			g := ledger.Group{
				Namespace: r.Namespace,
				Route:     r.Route,
				State:     r.State,
				Reason:    r.Reason,
				Period:    r.Updated.Truncate(ledger.GroupPeriod),
			}
			i, seen := places[g]
			if !seen {
				i = len(groups)
				places[g] = i
				groups = append(groups, g)
			}
			groups[i].Count++
			if !seen || r.Updated.Before(groups[i].Oldest) {
				groups[i].Oldest = r.Updated
			}
		}
		if page.Next == "" {
			return groups, nil
		}
		q.Cursor = page.Next
	}
}

func (s *Store) countSettled(ctx context.Context) (groups []ledger.Group, err error) {
	reads := make([]rueidis.Completed, len(s.shards))
	for i, shard := range s.shards {
		reads[i] = s.client.B().Hgetall().Key(shard.tally).Build()
	}
	totals := map[string]int64{}
	for _, result := range s.client.DoMulti(ctx, reads...) {
		counts, err := result.AsIntMap()
		if err != nil {
			return nil, err
		}
		for name, count := range counts {
			totals[name] += count
		}
	}
	for name, count := range totals {
		var g group
		if err := cbor.Unmarshal([]byte(name), &g); err != nil {
			return nil, err
		}
		state, err := codec.State(g.State)
		if err != nil {
			return nil, err
		}
		groups = append(groups, ledger.Group{
			Namespace: string(g.Namespace), Route: string(g.Route), State: state, Reason: outcome.Reason(g.Reason),
			Period: codec.Time(g.Period), Oldest: codec.Time(g.Period), Count: int(count),
		})
	}
	return groups, nil
}
