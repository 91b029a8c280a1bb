package redis_test

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/semel/semel/internal/testkit/testdb"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/ledger/redis"
)

const patience = 2 * time.Minute

func newRecord(key string, state ledger.State) *ledger.Record {
	return &ledger.Record{ID: ledger.Sum(key), Key: key, Token: ledger.NewToken(), State: state, Until: time.UnixMilli(1)}
}

func openAt(t *testing.T, url string) *redis.Store {
	t.Helper()
	store, err := redis.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func cli(t *testing.T, server *testdb.Server, command string) string {
	t.Helper()
	output, err := server.RedisCLI(t.Context(), strings.Fields(command)...)
	require.NoError(t, err)
	return output
}

func fill(t *testing.T, store ledger.Store, n int, state ledger.State) {
	t.Helper()
	var all errgroup.Group
	for i := range n {
		all.Go(func() error { return store.Swap(t.Context(), nil, newRecord(fmt.Sprint(state, i), state)) })
	}
	require.NoError(t, all.Wait())
}

func count(ctx context.Context, t require.TestingT, store ledger.Store, q ledger.Query) (n int) {
	for _, err := range ledger.Scan(ctx, store, q) {
		require.NoError(t, err)
		n++
	}
	return n
}

// requireRefusal makes one server of a ledger unsafe in each way in turn.
func requireRefusal(t *testing.T, url string, server *testdb.Server) {
	for _, setting := range []struct{ name, unsafe, safe string }{
		{"maxmemory-policy", "allkeys-lru", "noeviction"},
		{"maxmemory-policy", "volatile-ttl", "noeviction"},
		{"appendfsync", "everysec", "always"},
		{"no-appendfsync-on-rewrite", "yes", "no"},
	} {
		cli(t, server, "CONFIG SET "+setting.name+" "+setting.unsafe)
		_, err := redis.Open(t.Context(), url)
		require.ErrorContains(t, err, fmt.Sprintf("on %s set %s %s (it is %s)", server.Address, setting.name, setting.safe, setting.unsafe))
		require.ErrorContains(t, err, "accept_loss=true")
		openAt(t, testdb.WithOption(url, "accept_loss", "true"))
		cli(t, server, "CONFIG SET "+setting.name+" "+setting.safe)
	}
	openAt(t, url)
}

func TestRefusesAServerThatCanLoseKeys(t *testing.T) {
	t.Parallel()
	server := testdb.Start(t, testdb.RedisWith("appendonly no", "appendfsync everysec"))
	_, err := redis.Open(t.Context(), server.URL)
	require.ErrorContains(t, err, "appendonly yes (it is no), appendfsync always (it is everysec)")
	require.Equal(t, "0", cli(t, server, "DBSIZE"))

	server = testdb.Start(t, testdb.Redis)
	requireRefusal(t, server.URL, server)
}

func TestTheDriversOwnOptionsReachTheSameLedger(t *testing.T) {
	server := testdb.Start(t, testdb.Redis)
	options := rueidis.ClientOption{InitAddress: []string{server.Address}, Password: testdb.Password}
	store, err := redis.New(t.Context(), options, redis.Config{Prefix: "own"})
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	require.NotContains(t, store.String(), testdb.Password)
	fill(t, store, 3, ledger.Unknown)
	require.Equal(t, 3, count(t.Context(), t, openAt(t, server.URL+"?prefix=own"), ledger.Query{}))
}

func TestHiddenSettingsNeedTheOption(t *testing.T) {
	t.Parallel()
	for _, hide := range []string{`rename-command CONFIG ""`, "user default on >" + testdb.Password + " ~* &* +@all -config"} {
		server := testdb.Start(t, testdb.RedisWith(hide))
		_, err := redis.Open(t.Context(), server.URL)
		require.ErrorContains(t, err, "cannot read its eviction and persistence settings")
		require.ErrorContains(t, err, "accept_loss=true")
		fill(t, openAt(t, server.URL+"?accept_loss=true"), 1, ledger.Done)
	}
}

func TestOpenExistingAndNewerFormat(t *testing.T) {
	t.Parallel()
	server := testdb.Start(t, testdb.Redis)
	_, err := redis.OpenExisting(t.Context(), server.URL)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.Equal(t, "0", cli(t, server, "DBSIZE"))

	cli(t, server, "SET semel:format 9")
	_, err = redis.Open(t.Context(), server.URL)
	require.Equal(t, &ledger.NewerFormatError{Store: "redis://" + server.Address, Found: 9, Supported: ledger.Format2}, err)
	require.Equal(t, "9", cli(t, server, "GET semel:format"))
}

func TestFullServerRefusesClaimsButReplaysAndSweeps(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testdb.Start(t, testdb.Redis)
	store := openAt(t, server.URL)
	fill(t, store, 50, ledger.Done)
	fill(t, store, 50, ledger.Unknown)
	require.Contains(t, cli(t, server, "INFO keyspace"), "expires=0", "nothing has a time to live")

	cli(t, server, "CONFIG SET maxmemory 1")
	require.ErrorContains(t, store.Swap(ctx, nil, newRecord("new", ledger.Running)), "OOM")
	var conflict *ledger.ConflictError
	require.ErrorAs(t, store.Swap(ctx, nil, newRecord("done1", ledger.Running)), &conflict)
	swept, err := store.Sweep(ctx, 1000)
	require.NoError(t, err)
	require.Equal(t, 50, swept)
	require.Equal(t, 50, count(t.Context(), t, store, ledger.Query{}))

	cli(t, server, "CONFIG SET maxmemory 0")
	cli(t, server, "SCRIPT FLUSH")
	require.NoError(t, store.Swap(ctx, nil, newRecord("new", ledger.Running)))
}

func checkCluster(t *testing.T, cluster *testdb.Server) {
	// Only the first node is named, and the last must still be checked.
	requireRefusal(t, cluster.Nodes[0].URL, cluster.Nodes[2])

	store := openAt(t, cluster.Nodes[0].URL)
	fill(t, store, 300, ledger.Unknown)
	for _, node := range cluster.Nodes {
		require.GreaterOrEqual(t, len(strings.Fields(cli(t, node, "KEYS semel:*:records"))), 10, "the nodes share the shards")
	}

	// A shard's slot moves to another node while the store is open.
	from, to := cluster.Nodes[0], cluster.Nodes[1]
	slot := cli(t, from, "CLUSTER KEYSLOT "+strings.Fields(cli(t, from, "KEYS semel:*:records"))[0])
	fromID, toID := cli(t, from, "CLUSTER MYID"), cli(t, to, "CLUSTER MYID")
	cli(t, to, "CLUSTER SETSLOT "+slot+" IMPORTING "+fromID)
	cli(t, from, "CLUSTER SETSLOT "+slot+" MIGRATING "+toID)
	for key := range strings.FieldsSeq(cli(t, from, "CLUSTER GETKEYSINSLOT "+slot+" 10")) {
		cli(t, from, "MIGRATE "+strings.Replace(to.Address, ":", " ", 1)+" "+key+" 0 60000 AUTH "+testdb.Password)
		for i := range 300 {
			require.Error(t, store.Swap(t.Context(), nil, newRecord(fmt.Sprint(ledger.Unknown, i), ledger.Running)), "a key looked free while it moved")
		}
	}
	for _, node := range []*testdb.Server{to, from, cluster.Nodes[2]} {
		cli(t, node, "CLUSTER SETSLOT "+slot+" NODE "+toID)
	}
	require.Equal(t, 300, count(t.Context(), t, store, ledger.Query{}))

	require.NoError(t, cluster.Nodes[1].Restart(t.Context()))
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.Equal(c, 300, count(t.Context(), c, store, ledger.Query{})) }, patience, 20*time.Millisecond)
}

func checkSentinel(t *testing.T, group *testdb.Server) {
	primary, replica := group.Nodes[0], group.Nodes[1]
	requireRefusal(t, group.URL, replica)

	replicated, store := openAt(t, group.URL+"&replicas=1"), openAt(t, group.URL)
	fill(t, replicated, 100, ledger.Unknown)
	primary.Kill()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.Equal(c, 100, count(t.Context(), c, store, ledger.Query{}))
		require.Equal(c, 100, count(t.Context(), c, replicated, ledger.Query{}))
	}, patience, 20*time.Millisecond)
	fill(t, store, 1, ledger.Done)
	require.ErrorContains(t, replicated.Swap(t.Context(), nil, newRecord("alone", ledger.Running)), "only 0 of 1 replicas")
}
