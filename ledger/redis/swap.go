package redis

import (
	"cmp"
	"context"
	_ "embed" // for the scripts
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/semel/semel/internal/wire/memory"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/ledger/internal/codec"
)

const (
	// commitTimeout frees a writer from a connection that has gone silent.
	commitTimeout = 10 * time.Second
	replicaWait   = 2 * time.Second
)

var (
	//go:embed keyentry.lua
	keyEntrySource string
	//go:embed swap.lua
	swapSource string
	swapScript = newScript(keyEntrySource + swapSource)
	//go:embed sweep.lua
	sweepSource string
	sweepScript = rueidis.NewLuaScript(keyEntrySource + sweepSource)
)

// script keeps its source for a dedicated connection, which has no script cache.
type script struct {
	source string
	lua    *rueidis.Lua
}

func newScript(source string) script { return script{source, rueidis.NewLuaScript(source)} }

// swap is one compare-and-swap, as the script takes it, and the script's answer.
type swap struct {
	id, token, value []byte
	smallOnly        bool
	answer           rueidis.RedisMessage
}

// Swap implements [ledger.Store].
func (s *Store) Swap(ctx context.Context, old, next *ledger.Record) error {
	if err := s.watch.allows(old, next); err != nil {
		return err
	}
	encoded, err := s.ring.EncodeSwap(old, next)
	if err != nil {
		return err
	}
	sw := &swap{id: encoded.Next.ID, smallOnly: memory.IsSmallOnly(ctx)}
	if old != nil {
		sw.token = appendToken(nil, encoded.Old)
	}
	if next != nil {
		if sw.value, err = pack(&encoded.Next); err != nil {
			return err
		}
	}
	writer := s.writers[shardOf(sw.id)%len(s.writers)]
	if err := writer.Do(ctx, sw); err != nil {
		return s.failure("write to", err)
	}
	// The script answers 1 for a swap that it made, and otherwise the value that it
	// met, or minus the size of one that is withheld.
	if sw.answer.IsInt64() {
		if answer, _ := sw.answer.AsInt64(); answer < 0 {
			return &memory.LargeError{Size: -answer}
		}
		return nil
	}
	value, err := sw.answer.AsBytes()
	if err != nil {
		return s.failure("write to", err)
	}
	if len(value) == 0 {
		return codec.Conflict(nil)
	}
	current, err := unpack(sw.id, value)
	if err != nil {
		return err
	}
	return s.ring.Conflict(&current)
}

func (s *Store) commit(swaps []*swap) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout) // shared, so no caller may cancel it
	defer cancel()
	keys := make([]string, 0, 4*len(swaps))
	args := make([]string, 0, 4*len(swaps))
	small := strconv.Itoa(memory.Small)
	for _, sw := range swaps {
		limit := ""
		if sw.smallOnly {
			limit = small
		}
		shard := &s.shards[shardOf(sw.id)]
		keys = append(keys, shard.records, shard.index, shard.tally, shard.keys)
		args = append(args, string(sw.id), string(sw.token), rueidis.BinaryString(sw.value), limit)
	}
	result, err := s.runReplicated(ctx, swapScript, keys, args)
	if err != nil {
		return err
	}
	answers, err := result.ToArray()
	for i, answer := range answers {
		swaps[i].answer = answer
	}
	return err
}

// runReplicated runs a script, and waits until [Config.Replicas] have its changes.
func (s *Store) runReplicated(ctx context.Context, run script, keys, args []string) (rueidis.RedisMessage, error) {
	if s.config.Replicas == 0 {
		return run.lua.Exec(ctx, s.client, keys, args).ToMessage()
	}
	// WAIT speaks for its own connection only. Reading a key first lets a cluster's
	// client learn where the slot is, which a dedicated connection does not follow.
	if s.client.Mode() == rueidis.ClientModeCluster {
		if err := s.client.Do(ctx, s.client.B().Exists().Key(keys[0]).Build()).Error(); err != nil {
			return rueidis.RedisMessage{}, err
		}
	}
	connection, release := s.client.Dedicate()
	defer release()
	results := connection.DoMulti(ctx,
		connection.B().Eval().Script(run.source).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build(),
		connection.B().Wait().Numreplicas(int64(s.config.Replicas)).Timeout(replicaWait.Milliseconds()).Build())
	reached, err := results[1].AsInt64()
	if err != nil {
		return rueidis.RedisMessage{}, err
	}
	if reached < int64(s.config.Replicas) {
		return rueidis.RedisMessage{}, fmt.Errorf("only %d of %d replicas have the change: "+
			"bring the others back, or lower replicas in the URL", reached, s.config.Replicas)
	}
	return results[0].ToMessage()
}

// Sweep implements [ledger.Store].
func (s *Store) Sweep(ctx context.Context, limit int) (int, error) {
	var ends []string
	for state := int64(codec.StateFailed); state <= codec.StateDone; state++ {
		ends = append(ends, string(appendRank(nil, state, s.Now().UnixMilli()+1)))
	}
	// A random start keeps a backlog in one shard from starving the others.
	first := rand.IntN(len(s.shards))
	total := 0
	var failed error
	for i := 0; i < len(s.shards) && total < limit; i++ {
		shard := &s.shards[(first+i)%len(s.shards)]
		keys := []string{shard.records, shard.index, shard.tally, shard.keys}
		args := append([]string{strconv.Itoa(limit - total)}, ends...)
		swept, err := sweepScript.Exec(ctx, s.client, keys, args).AsInt64()
		total += int(swept)
		failed = cmp.Or(failed, err)
	}
	return total, s.failure("sweep", failed)
}
