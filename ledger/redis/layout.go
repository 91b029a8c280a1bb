package redis

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/semel/semel/ledger"
	"github.com/semel/semel/ledger/internal/codec"
)

// In formats 1 and 2, a record's ID picks one of 32 shards. A shard is four keys in
// one cluster slot, none with a time to live:
//
//	PREFIX:{TAG}:records  hash of ID to value
//	PREFIX:{TAG}:index    sorted set of rank + ID, in byte order
//	PREFIX:{TAG}:tally    hash of group to the number of settled records
//	PREFIX:{TAG}:keys     sorted set of the mark of a record's key + ID, in byte order
//
// The first release does not keep the last of these, so it is read only in format 2.
//
// A value is token (8 bytes), rank (9), length of group (4), group, rest. A rank is
// the state, and then the expiry of a settled record or zeros. The scripts read
// this layout too.
const (
	tokenSize  = 8
	rankSize   = 9
	headerSize = tokenSize + rankSize + 4
)

// shardTags hash to evenly spaced slots, so that a cluster's nodes share the load.
var shardTags = [...]int{
	10, 117, 25, 7, 61, 76, 54, 43, 11, 116, 24, 6, 60, 77, 55, 42,
	12, 115, 27, 5, 63, 74, 56, 41, 13, 114, 26, 4, 62, 75, 57, 40,
}

type shard struct{ records, index, tally, keys string }

func shardsOf(prefix string) (shards [len(shardTags)]shard) {
	for i, tag := range shardTags {
		stem := fmt.Sprintf("%s:{%d}:", prefix, tag)
		shards[i] = shard{stem + "records", stem + "index", stem + "tally", stem + "keys"}
	}
	return shards
}

func shardOf(id []byte) int { return int(id[0]) % len(shardTags) }

type group struct {
	_                        struct{} `cbor:",toarray"`
	State, Period            int64
	Namespace, Route, Reason []byte
}

type rest struct {
	_              struct{} `cbor:",toarray"`
	Until, Updated int64
	Key, Data      []byte
}

func appendRank(to []byte, state, until int64) []byte {
	switch {
	case state < codec.StateFailed:
		until = 0 // so that renewing a lease does not move the record in a listing
	case until <= 0:
		until = math.MaxInt64
	}
	return binary.BigEndian.AppendUint64(append(to, byte(state)), uint64(until))
}

func appendToken(to []byte, token int64) []byte {
	return binary.BigEndian.AppendUint64(to, uint64(token))
}

func pack(r *codec.Row) ([]byte, error) {
	g, groupErr := cbor.Marshal(&group{
		State: r.State, Period: r.Updated - r.Updated%ledger.GroupPeriod.Milliseconds(),
		Namespace: []byte(r.Namespace), Route: []byte(r.Route), Reason: []byte(r.Reason),
	})
	tail, restErr := cbor.Marshal(&rest{Until: r.Until, Updated: r.Updated, Key: []byte(r.Key), Data: r.Data})
	value := make([]byte, 0, headerSize+len(g)+len(tail))
	value = appendToken(value, r.Token)
	value = appendRank(value, r.State, r.Until)
	value = binary.BigEndian.AppendUint32(value, uint32(len(g)))
	value = append(value, g...)
	value = append(value, tail...)
	return value, errors.Join(groupErr, restErr)
}

func unpack(id, value []byte) (codec.Row, error) {
	var (
		g group
		r rest
	)
	tail, err := cbor.UnmarshalFirst(value[min(headerSize, len(value)):], &g)
	if err == nil {
		err = cbor.Unmarshal(tail, &r)
	}
	if err != nil {
		return codec.Row{}, fmt.Errorf("record %x is damaged: %w", id, err)
	}
	return codec.Row{
		ID:        id,
		Token:     int64(binary.BigEndian.Uint64(value)),
		State:     g.State,
		Until:     r.Until,
		Updated:   r.Updated,
		Namespace: string(g.Namespace),
		Route:     string(g.Route),
		Reason:    string(g.Reason),
		Key:       string(r.Key),
		Data:      r.Data,
	}, nil
}
