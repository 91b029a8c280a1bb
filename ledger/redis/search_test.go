package redis_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/testkit/testdb"
	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/ledger"
)

// asTheFirstRelease runs changes, and then puts the indexes of keys back as they were.
func asTheFirstRelease(t *testing.T, server *testdb.Server, changes func()) {
	t.Helper()
	lua := func(script string) {
		_, err := server.RedisCLI(t.Context(), "EVAL", script, "0")
		require.NoError(t, err)
	}
	lua(`for _, name in ipairs(redis.call('KEYS', '*:keys')) do redis.call('COPY', name, name .. '.was') end`)
	changes()
	lua(`for _, name in ipairs(redis.call('KEYS', '*:keys')) do redis.call('DEL', name) end
		for _, name in ipairs(redis.call('KEYS', '*.was')) do redis.call('RENAME', name, name:sub(1, -5)) end`)
}

// findsKey requires one holder of a key, and reports whether the search scanned any records.
func findsKey(t *testing.T, server *testdb.Server, store ledger.Store, key string) (scanned bool) {
	t.Helper()
	cli(t, server, "CONFIG RESETSTAT")
	require.Equal(t, 1, count(t.Context(), t, store, ledger.Query{Key: key, Limit: 1}), key)
	return strings.Contains(cli(t, server, "INFO commandstats"), "hscan")
}

func TestTheIndexOfKeysFollowsEveryChange(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testdb.Start(t, testdb.Redis)
	store := openAt(t, server.URL)
	// A record's times and its key are stored in as few bytes as each needs.
	times := []time.Time{{}, time.UnixMilli(1), time.UnixMilli(200), time.UnixMilli(70_000), time.Now()}
	for i, size := range []int{1, 23, 24, 255, 300} {
		record := newRecord(strings.Repeat("k", size), ledger.Unknown)
		record.Until = times[i]
		record.Updated = times[len(times)-1-i]
		require.NoError(t, store.Swap(ctx, nil, record))
		require.False(t, findsKey(t, server, store, record.Key))

		erased := *record
		erased.Token = ledger.NewToken()
		erased.Key = identity.HiddenKey(record.Key)
		require.NoError(t, store.Swap(ctx, record, &erased))
		require.False(t, findsKey(t, server, store, record.Key))
		require.NoError(t, store.Swap(ctx, &erased, nil))
	}
	fill(t, store, 100, ledger.Done)
	swept, err := store.Sweep(ctx, 1000)
	require.NoError(t, err)
	require.Equal(t, 100, swept)
	require.Empty(t, cli(t, server, "KEYS *:keys"), "no entry outlives its record")
}

func TestAnUpgradeIndexesWhatTheFirstReleaseLeft(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testdb.Start(t, testdb.Redis)
	testdb.CreateFormat1(t, server.URL)
	store := openAt(t, server.URL)
	fill(t, store, 100, ledger.Released)
	asTheFirstRelease(t, server, func() {
		swept, err := store.Sweep(ctx, 1000)
		require.NoError(t, err)
		require.Equal(t, 100, swept)
		// Each shard then takes a search, and the upgrade, more than one step.
		fill(t, store, 20_000, ledger.Done)
	})
	require.Equal(t, 20_000, count(ctx, t, store, ledger.Query{Limit: 900}))
	for i := range 5 {
		require.True(t, findsKey(t, server, store, fmt.Sprint(ledger.Done, 4000*i)))
	}

	require.NoError(t, store.Upgrade(ctx))
	for i := range 20 {
		require.False(t, findsKey(t, server, store, fmt.Sprint(ledger.Done, 1000*i)))
	}
}

func TestASearchFindsWhatAnOldNodeWroteAfterTheUpgrade(t *testing.T) {
	t.Parallel()
	server := testdb.Start(t, testdb.Redis)
	store := openAt(t, server.URL)
	fill(t, store, 100, ledger.Done)
	asTheFirstRelease(t, server, func() { fill(t, store, 1, ledger.Unknown) })
	require.True(t, findsKey(t, server, store, fmt.Sprint(ledger.Unknown, 0)))
}

// A look-up must see each of a key's other callers, also one who resumes meanwhile.
func TestHoldersOfAKeyKeepTheirPages(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), openAt(t, testdb.RedisURL(t))
	holders := make([]*ledger.Record, 10)
	for i := range holders {
		holders[i] = newRecord(fmt.Sprint("caller ", i), ledger.Unknown)
		holders[i].Key = "order-1"
		require.NoError(t, store.Swap(ctx, nil, holders[i]))
	}
	first, err := store.List(ctx, ledger.Query{Key: "order-1", Limit: 4})
	require.NoError(t, err)
	require.Len(t, first.Records, 4)
	for _, holder := range holders {
		resumed := *holder
		resumed.Token = ledger.NewToken()
		resumed.State = ledger.Running
		require.NoError(t, store.Swap(ctx, holder, &resumed))
	}
	require.Equal(t, 6, count(ctx, t, store, ledger.Query{Key: "order-1", Cursor: first.Next}))
}

// The scripts read a record's key out of its value, past fields of any length.
func FuzzIndexedKey(f *testing.F) {
	f.Add("order-1", "POST /orders", int64(0), int64(1_800_000_000_000))
	f.Add("\x00\xff", strings.Repeat("r", 300), int64(-1), int64(24))
	server := testdb.Start(f, testdb.Redis)
	f.Fuzz(func(t *testing.T, key, route string, until, updated int64) {
		if key == "" {
			return
		}
		store := openAt(t, server.URL)
		record := newRecord(key, ledger.Unknown)
		record.Route = route
		record.Until = time.UnixMilli(until)
		record.Updated = time.UnixMilli(updated)
		require.NoError(t, store.Swap(t.Context(), nil, record))
		require.False(t, findsKey(t, server, store, key))
		require.NoError(t, store.Swap(t.Context(), record, nil))
		require.Empty(t, cli(t, server, "KEYS *:keys"))
	})
}
