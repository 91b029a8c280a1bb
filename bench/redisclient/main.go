// Redisclient compares Redis clients on the commands that the Redis store sends, against
// one private and fully durable server. rueidis is the one that the store uses.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/semel/semel/bench/internal/load"
	"github.com/semel/semel/internal/testkit/testdb"
	"github.com/semel/semel/internal/testkit/testproc"
)

// The keys of one shard of a ledger.
var shardKeys = []string{"records", "index", "tally", "keys"}

// record is laid out as the store's script expects: a token, the running state, and
// enough bytes to be of a usual size.
var record = "12345678\x02" + string(make([]byte, 240))

func main() {
	rounds := flag.Int("rounds", 9, "interleaved rounds")
	duration := flag.Duration("duration", 300*time.Millisecond, "length of one subject's round")
	flag.Parse()
	if err := run(context.Background(), *rounds, *duration); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rounds int, duration time.Duration) (err error) {
	root, err := testproc.Root(ctx)
	if err != nil {
		return err
	}
	var script []byte
	for _, name := range []string{"keyentry.lua", "swap.lua"} {
		part, err := os.ReadFile(filepath.Join(root, "ledger", "redis", name))
		if err != nil {
			return err
		}
		script = append(script, part...)
	}
	server, err := testdb.Redis(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	clients, err := connect(ctx, server.Address, string(script))
	if err != nil {
		return err
	}
	stored := newIDs(512)
	if err := claim(ctx, clients[0], stored); err != nil {
		return err
	}

	// The store has two batches of swaps under way at most, however many callers wait.
	workloads := []struct {
		name    string
		callers int
		call    func(context.Context, client) error
	}{
		{"claim 32 new keys", 2, func(ctx context.Context, c client) error { return claim(ctx, c, newIDs(32)) }},
		{"replay 32 keys", 2, func(ctx context.Context, c client) error { return claim(ctx, c, stored[:32]) }},
		{"list 512 records", 1, func(ctx context.Context, c client) error { return c.read(ctx, stored) }},
		{"get a record, 64 callers", 64, func(ctx context.Context, c client) error { return c.read(ctx, stored[:1]) }},
	}
	fmt.Printf("calls a second, and their ratio to %s; medians of %d rounds\n", clients[0].name, rounds)
	for _, workload := range workloads {
		var subjects []load.Subject
		for _, c := range clients {
			call := func(ctx context.Context, _ int) error { return workload.call(ctx, c) }
			subjects = append(subjects, load.Subject{Name: c.name, Call: call})
		}
		figures, err := load.Compare(ctx, subjects, workload.callers, rounds, duration)
		if err != nil {
			return err
		}
		for _, c := range clients {
			fmt.Printf("%-26s %-9s %7.0f/s  %.2f\n",
				workload.name, c.name, figures.Median(c.name).PerSecond, figures.Ratio(c.name, clients[0].name))
		}
	}
	return nil
}

// claim inserts a record for each ID, or meets the one that is there.
func claim(ctx context.Context, c client, ids []string) error {
	var args []string
	for _, id := range ids {
		args = append(args, id, "", record, "")
	}
	return c.swap(ctx, slices.Repeat(shardKeys, len(ids)), args)
}

func newIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = rand.Text()[:16]
	}
	return ids
}
