package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"

	"github.com/semel/semel/internal/wire/memory"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/ledger/internal/codec"
	"github.com/semel/semel/ledger/internal/listing"
)

var selectSmallByID = `SELECT ` + codec.SmallColumns + ` FROM semel_records WHERE id = ?`

// selectOne returns the query for one record: see [memory.SmallOnly].
func selectOne(smallOnly bool) string {
	if smallOnly {
		return selectSmallByID
	}
	return selectByID
}

const (
	columns    = codec.Columns
	selectByID = `SELECT ` + columns + ` FROM semel_records WHERE id = ?`

	// maxReaders bounds the reads under way. Each has a connection, with its own file
	// descriptors and cache.
	maxReaders = 8
)

// Get implements [ledger.Store].
func (s *Store) Get(ctx context.Context, id ledger.Digest) (ledger.Record, error) {
	asked := &fetch{id: id}
	err := s.watch.err()
	if err == nil {
		err = s.watch.judge(s.fetcher.Do(ctx, asked))
	}
	switch {
	case err != nil:
		return ledger.Record{}, fmt.Errorf("read ledger %s: %w", s.path, err)
	case asked.row == nil:
		return ledger.Record{}, ledger.ErrNotFound
	case !asked.row.IsWithheld():
		return s.ring.Decode(*asked.row)
	case memory.IsSmallOnly(ctx):
		return ledger.Record{}, s.measure(ctx, id)
	default:
		return s.getLarge(ctx, id)
	}
}

// getLarge reads a record by itself, so that small ones do not wait for it.
func (s *Store) getLarge(ctx context.Context, id ledger.Digest) (ledger.Record, error) {
	rows, err := read(ctx, s, scanRow, selectByID, id[:])
	if err != nil {
		return ledger.Record{}, fmt.Errorf("read ledger %s: %w", s.path, err)
	}
	if len(rows) == 0 {
		return ledger.Record{}, ledger.ErrNotFound
	}
	return s.ring.Decode(rows[0])
}

// measure returns the error that stands for a large record.
func (s *Store) measure(ctx context.Context, id ledger.Digest) error {
	scan := func(rows *sql.Rows, size *int64) error { return rows.Scan(size) }
	sizes, err := read(ctx, s, scan, `SELECT length(data) FROM semel_records WHERE id = ?`, id[:])
	switch {
	case err != nil:
		return fmt.Errorf("read ledger %s: %w", s.path, err)
	case len(sizes) == 0:
		return ledger.ErrNotFound
	default:
		return &memory.LargeError{Size: sizes[0]}
	}
}

// List implements [ledger.Store].
func (s *Store) List(ctx context.Context, q ledger.Query) (ledger.Page, error) {
	query, args, err := listQuery(q)
	if err != nil {
		return ledger.Page{}, err
	}
	var last int64
	scan := func(rows *sql.Rows, r *ledger.Record) (err error) {
		var row codec.Row
		if err := rows.Scan(append(row.Fields(), &last)...); err != nil {
			return err
		}
		*r, err = s.ring.Decode(row)
		return err
	}
	records, err := read(ctx, s, scan, query, args...)
	if err != nil {
		return ledger.Page{}, fmt.Errorf("list ledger %s: %w", s.path, err)
	}
	page := ledger.Page{Records: records}
	if len(records) == listing.Limit(q) {
		page.Next = strconv.FormatInt(last, 10)
	}
	return page, nil
}

func listQuery(q ledger.Query) (query string, args []any, err error) {
	where, args, err := listing.Where(q)
	if err != nil {
		return "", nil, err
	}
	from := "semel_records NOT INDEXED"
	switch {
	case listing.SkipsDone(q):
		from = "semel_records INDEXED BY semel_records_open"
	case q.Key != "":
		// The ledger's operator may have added an index of keys.
		from = "semel_records"
	}
	// The inner query sorts row numbers alone, which an index can supply.
	query = fmt.Sprintf(`SELECT %s, seq FROM semel_records
		WHERE seq IN (SELECT seq FROM %s WHERE %s ORDER BY seq DESC LIMIT %d)
		ORDER BY seq DESC`, columns, from, where, listing.Limit(q))
	return query, args, nil
}

// Due implements [ledger.Queue].
func (s *Store) Due(ctx context.Context, namespace string, limit int) ([]ledger.Record, error) {
	// One range per state keeps a long backlog from being sorted.
	oneState := `SELECT * FROM (SELECT ` + codec.ColumnsFor(ctx) + `
		FROM semel_records INDEXED BY semel_records_open
		WHERE state < 6 AND state = %d AND namespace = ?1 AND until BETWEEN 1 AND ?2 ORDER BY until LIMIT ?3)`
	query := fmt.Sprintf(oneState+" UNION ALL "+oneState+" UNION ALL "+oneState+" ORDER BY until LIMIT ?3",
		codec.StateQueued, codec.StateRunning, codec.StateUnknown)
	rows, err := read(ctx, s, scanRow, query, namespace, s.Now().UnixMilli(), limit)
	if err != nil {
		return nil, fmt.Errorf("read ledger %s: %w", s.path, err)
	}
	records := make([]ledger.Record, len(rows))
	for i, row := range rows {
		if row.IsWithheld() {
			records[i] = row.Stub()
			continue
		}
		if records[i], err = s.ring.Decode(row); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func readRows(ctx context.Context, db executor, query string, args ...any) ([]codec.Row, error) {
	return collect(ctx, db, scanRow, query, args...)
}

func scanRow(rows *sql.Rows, r *codec.Row) error { return rows.Scan(r.Fields()...) }

// read runs a query outside any transaction, once one of the readers is free.
func read[T any](
	ctx context.Context,
	s *Store,
	scan func(*sql.Rows, *T) error,
	query string,
	args ...any,
) ([]T, error) {
	if err := s.watch.err(); err != nil {
		return nil, err
	}
	select {
	case s.readers <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { <-s.readers }()
	all, err := collect(ctx, s.db, scan, query, args...)
	return all, s.watch.judge(err)
}

func collect[T any](
	ctx context.Context,
	db executor,
	scan func(*sql.Rows, *T) error,
	query string,
	args ...any,
) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // Err reports what matters
	var all []T
	for rows.Next() {
		var item T
		if err := scan(rows, &item); err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}
