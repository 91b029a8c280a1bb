package sqlite

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel/ledger"
)

func TestASearchByKeyUsesTheOperatorsIndex(t *testing.T) {
	ctx := t.Context()
	store, err := Open(ctx, filepath.Join(t.TempDir(), "semel.db"))
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	_, err = store.DB().ExecContext(ctx, `CREATE INDEX semel_records_key ON semel_records (key)`)
	require.NoError(t, err)

	for _, cursor := range []string{"", "100"} {
		query, args, err := listQuery(ledger.Query{Namespace: "default", Key: "order-1", Cursor: cursor})
		require.NoError(t, err)
		steps, err := read(ctx, store, func(rows *sql.Rows, step *string) error {
			return rows.Scan(new(int), new(int), new(int), step)
		}, "EXPLAIN QUERY PLAN "+query, args...)
		require.NoError(t, err)
		require.Contains(t, strings.Join(steps, "\n"), "INDEX semel_records_key (key=?")
	}
}
