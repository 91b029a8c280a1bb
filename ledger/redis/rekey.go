package redis

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/semel/semel/ledger"
)

var _ ledger.Rekeyer = (*Store)(nil)

// Rekey implements [ledger.Rekeyer].
func (s *Store) Rekey(ctx context.Context) (int, error) { return s.ring.Rekey(ctx, s, register{s}) }

// register gives the key ring its one cursor. It is the string PREFIX:NAME, which
// holds a token and then the value.
type register struct{ *Store }

// swapRegister sets the value to ARGV[2] if its token is still ARGV[1], which is empty for none.
var swapRegister = newScript(`
if string.sub(redis.call('GET', KEYS[1]) or '', 1, 8) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1`)

func (r register) Cursor(ctx context.Context, name string) (ledger.Cursor, error) {
	value, err := r.client.Do(ctx, r.client.B().Get().Key(r.config.Prefix+":"+name).Build()).AsBytes()
	switch {
	case rueidis.IsRedisNil(err):
		return ledger.Cursor{}, nil
	case err != nil:
		return ledger.Cursor{}, err
	case len(value) < tokenSize:
		return ledger.Cursor{}, fmt.Errorf("%s is damaged: restore it from a backup", name)
	}
	return ledger.Cursor{Token: ledger.Token(binary.BigEndian.Uint64(value)), Value: value[tokenSize:]}, nil
}

func (r register) SwapCursor(ctx context.Context, name string, old ledger.Token, next ledger.Cursor) error {
	var oldToken []byte
	if old != 0 {
		oldToken = appendToken(nil, int64(old))
	}
	value := append(appendToken(nil, int64(next.Token)), next.Value...)
	// A failover that lost the list would let a node start without a key.
	keys := []string{r.config.Prefix + ":" + name}
	answer, err := r.runReplicated(ctx, swapRegister, keys, []string{string(oldToken), string(value)})
	if err != nil {
		return err
	}
	swapped, err := answer.AsBool()
	if err == nil && !swapped {
		return &ledger.ConflictError{}
	}
	return err
}
