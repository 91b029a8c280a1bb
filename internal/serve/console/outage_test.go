package console_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/ops"
	"github.com/semel/semel/internal/ops/opstest"
	"github.com/semel/semel/internal/serve/admin"
	"github.com/semel/semel/internal/testkit/testdb"
	"github.com/semel/semel/internal/wire/bookkeeping"
	"github.com/semel/semel/ledger"
)

func TestALedgerThatCannotBeRead(t *testing.T) {
	for name, start := range map[string]func(context.Context) (*testdb.Server, error){
		"postgres": testdb.Postgres,
		"redis":    testdb.Redis,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testdb.Start(t, start)
			g := startGateway(t, setup{location: server.URL})
			g.fail("/orders", "order", 2, lostAnswer)
			page := g.page("order-0001")
			shown := pickOf(g.record("order-0001"))
			review := post(t, g.console+"/review", "verdict=applied&every=on").Header.Get("Location")
			bulk := "note=row+8&review=" + strings.TrimPrefix(review, "/reviews/")
			server.Kill()

			one := post(t, g.console+"/settle", "verdict=applied&note=row+7&op="+shown)
			require.Contains(t, one.Body, "Nothing was saved")
			require.Contains(t, one.Body, "row 7")
			all := post(t, g.console+"/settle", bulk)
			require.Contains(t, all.Body, "row 8")
			for _, reply := range []opstest.Reply{
				one, all, get(t, page), get(t, g.console), get(t, g.console+"/?q=order"), get(t, g.console+"/export.csv"),
			} {
				require.Equal(t, http.StatusServiceUnavailable, reply.Status)
				require.Contains(t, reply.Body, "Check that its database is running")
				require.NotContains(t, reply.Body, "Nothing needs a person")
				require.NotContains(t, reply.Body, testdb.Password)
			}

			require.NoError(t, server.Start(t.Context()))
			require.Eventually(t, func() bool {
				return strings.Contains(get(t, g.console).Body, "writes need a person")
			}, patience, 50*time.Millisecond)
		})
	}
}

var errConnectionLost = errors.New("the connection was lost")

// faltering is a ledger that stores each verdict, and may then fail.
type faltering struct {
	opstest.Ledger
	losesAnswer, goesDown bool
	isDown                atomic.Bool
}

func (f *faltering) Swap(ctx context.Context, old, next *ledger.Record) error {
	err := f.Ledger.Swap(ctx, old, next)
	if err != nil || next == nil || len(next.Notes) == 0 {
		return err
	}
	f.isDown.Store(f.goesDown)
	if f.losesAnswer {
		return errConnectionLost
	}
	return nil
}

func (f *faltering) Get(ctx context.Context, id ledger.Digest) (ledger.Record, error) {
	if f.isDown.Load() {
		return ledger.Record{}, errConnectionLost
	}
	return f.Ledger.Get(ctx, id)
}

// serve adds two writes whose last attempt may still land, and returns the console's address.
func (f *faltering) serve(t *testing.T) string {
	t.Helper()
	t.Setenv("SEMEL_ADMIN_TOKEN", "")
	lingers := func(r *ledger.Record) { r.LastAttempt = time.Now().Add(time.Hour) }
	f.Ledger = opstest.NewLedger(t, opstest.Record("a", ledger.Unknown, lingers), opstest.Record("b", ledger.Unknown, lingers))
	server := httptest.NewServer(admin.Handler(admin.Config{Store: f, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAStoredVerdictIsNeverCalledUnsaved(t *testing.T) {
	for name, c := range map[string]struct {
		store *faltering
		want  string
	}{
		"the answer is lost":            {&faltering{losesAnswer: true}, "It is not known whether your verdict was saved"},
		"the ledger goes down":          {&faltering{goesDown: true}, "Your verdict was saved"},
		"the answer is lost as it does": {&faltering{losesAnswer: true, goesDown: true}, "It is not known whether your verdict was saved"},
	} {
		t.Run(name, func(t *testing.T) {
			home := c.store.serve(t)
			reply := post(t, home+"/settle", "verdict=not-applied&note=no+row&op="+pickOf(c.store.ByKey("a")))
			require.Equal(t, ledger.Released, c.store.ByKey("a").State)
			require.Contains(t, reply.Body, c.want)
			require.NotRegexp(t, `Nothing was saved|was not saved`, reply.Body)
		})
	}
	t.Run("in bulk", func(t *testing.T) {
		store := &faltering{losesAnswer: true}
		home := store.serve(t)
		reply := post(t, home+"/settle", "verdict=applied&op="+pickOf(store.ByKey("a"))+"+"+pickOf(store.ByKey("b")))
		require.Equal(t, ledger.Done, store.ByKey("b").State)
		require.Contains(t, reply.Body, "2 verdicts may or may not have been saved")
		require.NotRegexp(t, `Nothing was settled|not saved`, reply.Body)
	})
}

func TestAnInterruptedSettlementIsNoWriteToSettle(t *testing.T) {
	receipt := opstest.Record("k", ledger.Unknown, func(r *ledger.Record) { r.Namespace = bookkeeping.Receipts })
	store := opstest.NewLedger(t, receipt)
	home := serve(t, store, admin.Config{})
	require.Equal(t, http.StatusNotFound, get(t, home+"/ops/"+receipt.ID.String()).Status)
	require.Equal(t, http.StatusNotFound, post(t, home+"/settle", "verdict=applied&op="+pickOf(receipt)).Status)
	stored, err := store.Get(t.Context(), ops.ReceiptID("k"))
	require.NoError(t, err)
	require.Equal(t, receipt.Token, stored.Token)
}
