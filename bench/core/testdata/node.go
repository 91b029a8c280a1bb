// Node is the server that the benchmark measures. It is built inside the ledger folder
// of today's source and of the first release's, so it may use only what both have.
package main

import (
	"context"
	"crypto/rand"
	"expvar"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/stores"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/ledger/internal/codec"
	"github.com/semel/semel/ledger/postgres"
	"github.com/semel/semel/ledger/sqlite"
)

var (
	location    = flag.String("store", "", `the ledger, or "no-io"; without one, nothing is guarded`)
	reply       = flag.String("reply", "", "the body of each reply")
	delay       = flag.Duration("delay", 0, "how long the handler takes")
	upstream    = flag.String("proxy", "", "be a plain reverse proxy to this URL")
	transaction = flag.Bool("transaction", false, "use transactional mode")
	insert      = flag.Bool("insert", false, "insert a row in each PostgreSQL transaction")
	indexKeys   = flag.Bool("index-keys", false, "add the index of keys to a SQLite ledger")
	sweeping    = flag.Bool("sweeping", false, "sweep a SQLite ledger only while writes arrive")
)

func main() {
	flag.Parse()
	handler := newHandler(context.Background())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	log.Printf("msg=serving url=http://%s", listener.Addr())
	log.Fatal(http.Serve(listener, handler))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func newHandler(ctx context.Context) http.Handler {
	handler := http.HandlerFunc(createOrder)
	var store ledger.Store
	switch {
	case *upstream != "":
		return newProxy(must(url.Parse(*upstream)))
	case *location == "":
		return handler
	case *location == "no-io":
		store = noIO{}
	case *sweeping:
		store = &sweptUnderLoad{Store: must(sqlite.Open(ctx, *location)), swept: expvar.NewInt("swept")}
	default:
		store = must(stores.Open(ctx, *location))
	}
	if *insert {
		must(store.(*postgres.Store).Pool().Exec(ctx, `CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY)`))
	}
	if *indexKeys {
		must(store.(*sqlite.Store).DB().ExecContext(ctx, `CREATE INDEX semel_records_key ON semel_records (key)`))
	}
	guard := must(semel.New(semel.Config{Store: store}))
	if *transaction {
		return guard.Transactional(handler)
	}
	return guard.Middleware(handler)
}

func createOrder(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	time.Sleep(*delay)
	if *insert {
		must(postgres.Tx(r.Context()).Exec(r.Context(), `INSERT INTO orders VALUES ($1)`, rand.Text()))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_, _ = io.WriteString(w, *reply)
}

// noIO is a store that encodes each record and keeps none, so every key is new.
type noIO struct{}

func (noIO) Swap(_ context.Context, _, next *ledger.Record) error {
	if next == nil {
		return nil
	}
	_, err := codec.Encode(next)
	return err
}

func (noIO) Get(context.Context, ledger.Digest) (ledger.Record, error) {
	return ledger.Record{}, ledger.ErrNotFound
}

func (noIO) List(context.Context, ledger.Query) (ledger.Page, error) { return ledger.Page{}, nil }
func (noIO) Count(context.Context) ([]ledger.Group, error)           { return nil, nil }
func (noIO) Sweep(context.Context, int) (int, error)                 { return 0, nil }
func (noIO) Now() time.Time                                          { return time.Now() }
func (noIO) Close() error                                            { return nil }

// sweptUnderLoad lets the guard's own sweeper work only while writes arrive, so that its
// cost falls in this server's turns and not in another's.
type sweptUnderLoad struct {
	*sqlite.Store
	lastWrite atomic.Int64 // Unix milliseconds
	swept     *expvar.Int
}

func (s *sweptUnderLoad) Swap(ctx context.Context, old, next *ledger.Record) error {
	s.lastWrite.Store(time.Now().UnixMilli())
	return s.Store.Swap(ctx, old, next)
}

func (s *sweptUnderLoad) Sweep(ctx context.Context, limit int) (int, error) {
	if time.Since(time.UnixMilli(s.lastWrite.Load())) > 100*time.Millisecond {
		// A full batch tells the sweeper that there is a backlog, so it soon asks again.
		time.Sleep(10 * time.Millisecond)
		return limit, nil
	}
	swept, err := s.Store.Sweep(ctx, limit)
	s.swept.Add(int64(swept))
	return swept, err
}

// newProxy returns a ReverseProxy that keeps its connections and reuses its buffers.
func newProxy(target *url.URL) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &buffers{},
	}
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put(&buffer) }
