//go:build unix

package robustness

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/testkit/testdb"
)

// store is a run's own ledger, and the ways in which it can fail.
type store interface {
	// location is the --store of the node in a slot.
	location(slot int) string
	// crash ends the database without warning, and starts it again after an outage.
	crash(c *cluster, outage time.Duration)
	// cutOff keeps a node from changing the ledger for a while.
	cutOff(c *cluster, slot int, outage time.Duration)
	// indexKeys adds the index that the manual advises for a ledger with many look-ups.
	indexKeys(c *cluster)
}

type storeKind struct {
	name string
	open func(t *testing.T, dir string) store
}

// playable leaves out the scenarios that need a queue, if the store has none.
func (k storeKind) playable(chosen []*scenario) []*scenario {
	return slices.DeleteFunc(slices.Clone(chosen), func(s *scenario) bool {
		return k.name == "redis" && (s.handling == asWork || s.handling == asEvent)
	})
}

var (
	sqliteKind = storeKind{"sqlite", func(_ *testing.T, dir string) store { return fileStore(filepath.Join(dir, "semel.db")) }}

	storeKinds = []storeKind{
		sqliteKind,
		serverKind("postgres", testdb.Postgres),
		serverKind("redis", testdb.Redis),
	}
)

type fileStore string

func (f fileStore) location(int) string { return string(f) }

// The nodes are the database, and the first one back must recover its log.
func (fileStore) crash(c *cluster, outage time.Duration) {
	c.killAll()
	time.Sleep(outage)
	c.startAll()
}

// A file has one write lock, so holding it cuts every node off.
func (f fileStore) cutOff(c *cluster, _ int, outage time.Duration) {
	db := openDatabase(c.t, string(f))
	defer func() { require.NoError(c.t, db.Close()) }()
	tx, err := db.BeginTx(c.t.Context(), nil)
	require.NoError(c.t, err, "cannot lock the ledger")
	time.Sleep(outage)
	require.NoError(c.t, tx.Rollback())
}

func (f fileStore) indexKeys(c *cluster) {
	execute(c.t, string(f), `CREATE INDEX semel_records_key ON semel_records (key)`)
}

func execute(t *testing.T, location, statement string) {
	db := openDatabase(t, location)
	defer func() { require.NoError(t, db.Close()) }()
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

// serverStore is a database server that each node reaches by a link of its own.
type serverStore struct {
	server *testdb.Server
	links  [clusterSize]*testdb.Link
}

func serverKind(name string, start func(context.Context) (*testdb.Server, error)) storeKind {
	return storeKind{name, func(t *testing.T, _ string) store {
		s := &serverStore{server: testdb.Start(t, start)}
		for slot := range s.links {
			s.links[slot] = testdb.NewLink(t, s.server)
		}
		return s
	}}
}

func (s *serverStore) location(slot int) string { return s.links[slot].URL }

func (s *serverStore) crash(c *cluster, outage time.Duration) {
	s.server.Kill()
	// Nothing dials the server's address while another program could take it.
	for _, link := range s.links {
		defer link.Partition(0)()
	}
	time.Sleep(outage)
	require.NoError(c.t, s.server.Start(c.t.Context()))
}

// Changes land unacknowledged before the link breaks, which is the hard case.
func (s *serverStore) cutOff(_ *cluster, slot int, outage time.Duration) {
	heal := s.links[slot].Partition(lease / 10)
	defer heal()
	time.Sleep(outage)
}

// The upgrade has indexed a Redis ledger.
func (s *serverStore) indexKeys(c *cluster) {
	if strings.HasPrefix(s.server.URL, "postgres") {
		execute(c.t, s.server.URL, `CREATE INDEX CONCURRENTLY semel_records_key ON semel_records (key)`)
	}
}
