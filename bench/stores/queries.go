package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/semel/semel/bench/internal/stock"
	"github.com/semel/semel/internal/stores"
	"github.com/semel/semel/internal/testkit/testdb"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/ledger/postgres"
)

func measureQueries(ctx context.Context, postgresServer, redisServer *testdb.Server, records int) (err error) {
	dir, err := os.MkdirTemp("", "semel-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	file := filepath.Join(dir, "semel.db")
	for _, s := range []struct {
		name, url string
		size      func(stores.Store) (int64, error)
	}{
		{"SQLite", file, func(stores.Store) (int64, error) {
			info, err := os.Stat(file)
			if err != nil {
				return 0, err
			}
			return info.Size(), nil
		}},
		{"PostgreSQL", postgresServer.URL, func(store stores.Store) (size int64, err error) {
			pool := store.(*postgres.Store).Pool()
			err = pool.QueryRow(ctx, `SELECT pg_total_relation_size('semel_records')`).Scan(&size)
			return size, err
		}},
		{"Redis", redisServer.URL, func(stores.Store) (int64, error) {
			info, err := redisServer.RedisCLI(ctx, "INFO", "memory")
			if err != nil {
				return 0, err
			}
			return strconv.ParseInt(regexp.MustCompile(`used_memory:(\d+)`).FindStringSubmatch(info)[1], 10, 64)
		}},
	} {
		fmt.Printf("%s, %d records\n", s.name, records)
		store, err := stores.Open(ctx, s.url)
		if err != nil {
			return err
		}
		if err := errors.Join(measureStore(ctx, store, records, s.size), store.Close()); err != nil {
			return err
		}
	}
	return measureRedisFormat1(ctx, redisServer)
}

// measureRedisFormat1 takes the filled ledger for one of format 1, whose index of keys is not used.
func measureRedisFormat1(ctx context.Context, server *testdb.Server) error {
	if _, err := server.RedisCLI(ctx, "SET", "semel:format", "1"); err != nil {
		return err
	}
	store, err := stores.Open(ctx, server.URL)
	if err != nil {
		return err
	}
	fmt.Println("Redis, on format 1")
	err = printTimes([]query{
		{"page of an absent key", listing(ctx, store, ledger.Query{Key: "absent"})},
		{"upgrade", func() error { return store.Upgrade(ctx) }},
	})
	return errors.Join(err, store.Close())
}

func measureStore(ctx context.Context, store stores.Store, records int, size func(stores.Store) (int64, error)) error {
	traffic := stock.Traffic{Records: records, Last: store.Now(), Unknowns: records / 1000}
	if err := traffic.Fill(ctx, store); err != nil {
		return err
	}
	bytes, err := size(store)
	if err != nil {
		return err
	}
	fmt.Printf("  %-28s %7d\n", "bytes a record, less reply", int(bytes)/records-stock.ReplySize)

	return printTimes([]query{
		{"summary", func() error { _, err := ledger.Summarize(ctx, store); return err }},
		{"first page", listing(ctx, store, ledger.Query{})},
		{"page of unknowns", listing(ctx, store, ledger.Query{States: []ledger.State{ledger.Unknown}})},
		{"page of an absent key", listing(ctx, store, ledger.Query{Key: "absent"})},
		{"page of an absent route", listing(ctx, store, ledger.Query{Route: "absent"})},
	})
}

type query struct {
	name string
	run  func() error
}

func listing(ctx context.Context, store stores.Store, q ledger.Query) func() error {
	return func() error {
		_, err := ledger.ListCurrent(ctx, store, q)
		return err
	}
}

func printTimes(queries []query) error {
	for _, q := range queries {
		started := time.Now()
		if err := q.run(); err != nil {
			return err
		}
		fmt.Printf("  %-28s %7s\n", q.name, time.Since(started).Round(time.Millisecond))
	}
	return nil
}
