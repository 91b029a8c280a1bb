package redis

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel/ledger/internal/codec"
)

func TestFormatOneNeverChanges(t *testing.T) {
	row := codec.Row{ID: []byte{33}, Token: 7, State: codec.StateDone, Until: 0x1000000, Updated: 900_001, Namespace: "n", Route: "r", Reason: "a", Key: "k", Data: []byte{0xa0}}
	want, err := hex.DecodeString(strings.Join(strings.Fields(`0000000000000007  06 0000000001000000  0000000d
		85 06 1a000dbba0 416e 4172 4161
		84 1a01000000 1a000dbba1 416b 41a0`), ""))
	require.NoError(t, err)
	packed, err := pack(&row)
	require.NoError(t, err)
	require.Equal(t, want, packed)
	unpacked, err := unpack(row.ID, want)
	require.NoError(t, err)
	require.Equal(t, row, unpacked)
	require.Equal(t, shard{"semel:{117}:records", "semel:{117}:index", "semel:{117}:tally", "semel:{117}:keys"}, shardsOf("semel")[shardOf(row.ID)])
	require.Equal(t, [...]int{
		10, 117, 25, 7, 61, 76, 54, 43, 11, 116, 24, 6, 60, 77, 55, 42,
		12, 115, 27, 5, 63, 74, 56, 41, 13, 114, 26, 4, 62, 75, 57, 40,
	}, shardTags)

	for size := range want {
		_, err := unpack(row.ID, want[:size])
		require.ErrorContains(t, err, "is damaged")
	}
}
