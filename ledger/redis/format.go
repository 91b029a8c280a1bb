package redis

import (
	"context"
	_ "embed" // for the script
	"strconv"

	"github.com/redis/rueidis"

	"github.com/semel/semel/ledger/internal/migrate"
)

// setFormat sets the format to ARGV[2] if it is still ARGV[1], which is 0 for none.
var setFormat = newScript(`
if (redis.call('GET', KEYS[1]) or '0') == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2]) end
return 1`)

var (
	//go:embed reindex.lua
	reindexSource string
	reindexScript = newScript(keyEntrySource + reindexSource)
)

// Format implements [ledger.Upgrader].
func (s *Store) Format() int { return int(s.format.Load()) }

// Upgrade implements [ledger.Upgrader].
func (s *Store) Upgrade(ctx context.Context) error { return s.prepare(ctx, migrate.Upgrade) }

func (s *Store) formatKey() string { return s.config.Prefix + ":format" }

// prepare checks the ledger's format, and changes it if the mode calls for that.
func (s *Store) prepare(ctx context.Context, mode migrate.Mode) error {
	for {
		found, err := s.client.Do(ctx, s.client.B().Get().Key(s.formatKey()).Build()).AsInt64()
		if err != nil && !rueidis.IsRedisNil(err) {
			return s.failure("open", err)
		}
		target, err := migrate.Target(s.name, int(found), mode)
		if err != nil {
			return err
		}
		if int64(target) == found {
			s.format.Store(found)
			return nil
		}
		// Another node may get there first, so the loop reads the result back.
		if err := s.moveFormat(ctx, found, target); err != nil {
			return s.failure("prepare", err)
		}
	}
}

func (s *Store) moveFormat(ctx context.Context, from int64, to int) error {
	keys := []string{s.formatKey()}
	args := []string{strconv.FormatInt(from, 10), strconv.Itoa(to)}
	if from == 0 {
		// A node must start while a replica is down. Its first write waits for them.
		return setFormat.lua.Exec(ctx, s.client, keys, args).Error()
	}
	for _, shard := range s.shards {
		if err := s.indexKeys(ctx, shard); err != nil {
			return err
		}
	}
	// A failover that lost the upgrade would let old nodes back in.
	_, err := s.runReplicated(ctx, setFormat, keys, args)
	return err
}

// indexKeys builds a shard's index of keys anew. Nodes may write meanwhile, since they
// keep the entries of the records that they change.
func (s *Store) indexKeys(ctx context.Context, shard shard) error {
	keys := []string{shard.records, shard.keys}
	cursor := "0"
	for {
		answer, err := s.runReplicated(ctx, reindexScript, keys, []string{cursor, strconv.Itoa(step)})
		if err != nil {
			return err
		}
		cursor, err = answer.ToString()
		if err != nil || cursor == "0" {
			return err
		}
	}
}
