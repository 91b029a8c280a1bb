package main

import "time"

// The stores that a subject's ledger can be in.
const (
	noIO       = "no-io"
	onSQLite   = "sqlite"
	onPostgres = "postgres"
	onRedis    = "redis"
)

type kind int

const (
	// nodeServer is testdata/node.go: a handler, behind the middleware if it has a store.
	nodeServer kind = iota
	gatewayServer
	proxyServer
	fiberServer
)

// keys says which keys a subject's callers send. The zero value is a fresh one each time.
type keys int

const (
	// recentKeys were settled by the same process, and storedKeys by an earlier one.
	recentKeys keys = iota + 1
	storedKeys
	noKeys
)

// subject describes a server and its traffic.
type subject struct {
	name     string
	kind     kind
	released bool
	store    string
	flags    []string
	keys     keys
	// delay is how long the handler or the upstream takes.
	delay     time.Duration
	encrypted bool
	// records is how many a SQLite ledger starts with. If expired, they are swept meanwhile.
	records int
	expired bool
}

// comparison is a subject and its baseline, which take turns.
type comparison struct{ ours, theirs subject }

func (c comparison) String() string { return c.ours.name + " / " + c.theirs.name }

func inRelease(s subject) subject {
	s.name = "the release's " + s.name
	s.released = true
	return s
}

func withRelease(s subject) comparison { return comparison{s, inRelease(s)} }

func large(s subject) subject {
	s.name += " on a large ledger"
	s.records = *largeRecords
	return s
}

func slow(s subject) subject {
	s.name += " of 20 ms"
	s.delay = 20 * time.Millisecond
	return s
}

var (
	bare       = subject{name: "bare handler"}
	middleware = subject{name: "middleware", store: onSQLite}
	gateway    = subject{name: "gateway", kind: gatewayServer, store: onSQLite}
)

// rateComparisons are measured with a fixed number of callers.
func rateComparisons() []comparison {
	replay := subject{name: "replay from the ledger", store: onSQLite, keys: storedKeys}
	transaction := subject{name: "PostgreSQL transaction", store: onPostgres, flags: []string{"-transaction"}}
	inserting := subject{name: "insert in a transaction", store: onPostgres, flags: []string{"-transaction", "-insert"}}
	fiber := subject{name: "Fiber on Redis", kind: fiberServer, store: onRedis}
	swept := subject{name: "ledger being swept", store: onSQLite, records: *sweptRecords, expired: true}
	proxy := subject{name: "ReverseProxy", kind: proxyServer}
	observing := subject{name: "observing gateway", kind: gatewayServer, store: onSQLite, flags: []string{"--observe"}}
	return []comparison{
		withRelease(middleware),
		withRelease(gateway),
		withRelease(replay),
		withRelease(transaction),
		withRelease(inserting),
		{subject{name: "middleware on Redis", store: onRedis}, fiber},
		{subject{name: "guard with no I/O", store: noIO}, bare},
		{swept, middleware},
		{inRelease(swept), inRelease(middleware)},
		{subject{name: "encrypted", store: onSQLite, encrypted: true}, middleware},
		{subject{name: "with an index of keys", store: onSQLite, flags: []string{"-index-keys"}}, middleware},
		{middleware, bare},
		{subject{name: "middleware on PostgreSQL", store: onPostgres}, bare},
		{subject{name: "replay of a recent key", store: onSQLite, keys: recentKeys}, bare},
		{gateway, proxy},
		{subject{name: "unguarded gateway", kind: gatewayServer, store: onSQLite, keys: noKeys}, proxy},
		{observing, proxy},
		{large(middleware), middleware},
		{large(gateway), gateway},
	}
}

var (
	// loneComparisons are measured with one caller.
	loneComparisons = []comparison{{middleware, bare}, {gateway, bare}}
	// steadyComparisons are measured at steadyRate.
	steadyComparisons = []comparison{{slow(middleware), slow(bare)}, {slow(gateway), slow(bare)}}
)
