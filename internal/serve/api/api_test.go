package api_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/semel/semel/internal/ops"
	"github.com/semel/semel/internal/ops/opstest"
	"github.com/semel/semel/internal/testkit/testproc"
	"github.com/semel/semel/internal/wire/bookkeeping"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

func unknowns(t *testing.T, keys ...string) opstest.Ledger {
	t.Helper()
	store := opstest.NewLedger(t)
	for _, key := range keys {
		store.Put(opstest.Record(key, ledger.Unknown))
	}
	return store
}

// Replies show only the members that a test's records have, so compare the types too.
func TestTheDocumentHasEveryMemberAndFilter(t *testing.T) {
	t.Parallel()
	c := serve(t, unknowns(t))
	for name, kind := range map[string]reflect.Type{
		"Group":      reflect.TypeFor[ops.Group](),
		"Operation":  reflect.TypeFor[ops.Operation](),
		"Report":     reflect.TypeFor[ops.Report](),
		"SentAs":     reflect.TypeFor[ops.SentAs](),
		"Note":       reflect.TypeFor[ops.Note](),
		"Reply":      reflect.TypeFor[ops.Reply](),
		"Event":      reflect.TypeFor[ops.Event](),
		"Settlement": reflect.TypeFor[ops.Receipt](),
	} {
		var members []string
		for _, field := range reflect.VisibleFields(kind) {
			if member, _, _ := strings.Cut(field.Tag.Get("json"), ","); member != "" && member != "-" {
				members = append(members, member)
			}
		}
		described := propertiesOf(c.document.Components.Schemas[name].Value)
		require.ElementsMatch(t, members, slices.Collect(maps.Keys(described)), "%s in openapi.yaml", name)
	}
	for path, more := range map[string][]string{"/api/v1/summary": {"by"}, "/api/v1/operations": {"limit", "cursor"}} {
		var names []string
		for _, parameter := range c.document.Paths.Value(path).Get.Parameters {
			names = append(names, parameter.Value.Name)
		}
		require.ElementsMatch(t, append(ops.FilterNames(), more...), names)
	}
}

func TestASettlementHappensOnce(t *testing.T) {
	t.Parallel()
	store := unknowns(t, "a", "b", "c")
	c := serve(t, store)
	body := verdicts(t, "not-applied", c.list("state=unknown").Operations...)
	ann := "Basic " + base64.StdEncoding.EncodeToString([]byte("ann:"+token))
	body = strings.Replace(body, "{", `{"by":"bob",`, 1)

	replies := make([]opstest.Reply, 6)
	var calls sync.WaitGroup
	for i := range replies {
		calls.Go(func() {
			for replies[i].Status == 0 || replies[i].Header.Get("Semel-Problem") == "in-progress" {
				replies[i] = c.settle("once", body, "Authorization", ann)
			}
		})
	}
	calls.Wait()
	firsts := 0
	for _, reply := range replies {
		require.Equal(t, http.StatusCreated, reply.Status, reply.Body)
		require.Equal(t, replies[0].Body, reply.Body)
		if reply.Header.Get(outcome.ReplayedHeader) == "" {
			firsts++
		}
	}
	require.Equal(t, 1, firsts)
	require.Equal(t, 3, decode[ops.Receipt](t, replies[0].Body).Settled)
	require.Equal(t, replies[0].Body, c.call(http.MethodGet, replies[0].Header.Get("Location"), "").Body)
	require.Len(t, store.ByKey("a").Notes, 1)
	require.Equal(t, "ann (API)", store.ByKey("a").Notes[0].By)

	reused := c.settle("once", strings.ReplaceAll(body, "not-applied", "applied"), "Authorization", ann)
	requireProblem(t, reused, http.StatusUnprocessableEntity, "key-reused", "already used")

	// The receipt is no operation.
	require.Equal(t, 1, get[page](c, settlements).Total)
	require.Equal(t, 3, get[page](c, "/api/v1/summary").Total)
	require.ElementsMatch(t, []string{"a", "b", "c"}, c.list("").keys())
	require.Empty(t, c.list("q=once").Operations)
	require.Equal(t, http.StatusNotFound, c.call(http.MethodGet, "/api/v1/operations/"+ops.ReceiptID("once").String(), "").Status)
	require.NotContains(t, opstest.Call(t, http.MethodGet, c.url+"/metrics", "", "Authorization", ann).Body, bookkeeping.Receipts)
}

func TestAVerdictThatWasNotRecordedIsNoSuccess(t *testing.T) {
	t.Parallel()
	store := unknowns(t, "fresh", "stale")
	c := serve(t, store)
	fresh := c.list("key=fresh").Operations[0]
	stale := c.list("key=stale").Operations[0]
	stale.Version = "v0000000000000001"

	preview := c.settle("preview", strings.Replace(verdicts(t, "not-applied", fresh, stale), "{", `{"dry_run":true,`, 1))
	require.Equal(t, 1, decode[ops.Receipt](t, preview.Body).Refused)
	require.Equal(t, ledger.Unknown, store.ByKey("fresh").State)

	for range 2 {
		reply := c.settle("both", verdicts(t, "not-applied", fresh, stale))
		requireProblem(t, reply, http.StatusConflict, "not-settled", "changed after it was shown")
		results := get[ops.Receipt](c, reply.Header.Get("Location")).Results
		require.Equal(t, []ops.Effect{ops.Settled, ops.Refused}, []ops.Effect{results[0].Effect, results[1].Effect})
	}
	require.Equal(t, ledger.Released, store.ByKey("fresh").State)
	require.Equal(t, ledger.Unknown, store.ByKey("stale").State)
}

func TestMistakesGetProblemDocuments(t *testing.T) {
	t.Parallel()
	store := unknowns(t, "a")
	c := serve(t, store)
	for query, words := range map[string]string{
		"cursor=zzz":   "first page",
		"stat=unknown": "no such parameter",
		"endpoint=":    "it is empty",
		"state=lost":   "is not a state",
		"limit=1001":   "from 1 to 1000",
		"q=%zz":        "escape",
	} {
		requireProblem(t, c.call(http.MethodGet, "/api/v1/operations?"+query, ""), http.StatusBadRequest, "query-invalid", words)
	}
	requireProblem(t, c.call(http.MethodGet, "/api/v1/summary?by=colour", ""), http.StatusBadRequest, "query-invalid", "grouping")
	requireProblem(t, c.call(http.MethodGet, "/api/v1/operations/a", ""), http.StatusNotFound, "not-found", "key parameter")
	requireProblem(t, c.call(http.MethodGet, settlements+"/"+store.ByKey("a").ID.String(), ""), http.StatusNotFound, "not-found", "24 hours")

	op := c.list("").Operations[0]
	good := verdicts(t, "applied", op)
	for body, words := range map[string]string{
		"":                 "it is empty",
		"[]":               "cannot be a JSON array",
		good + good:        "goes on",
		`{"decisions":[]}`: "at least one",
		strings.Replace(good, "{", `{"dryrun":true,`, 1):                    `unknown field "dryrun"`,
		strings.Replace(good, op.Version, "", 1):                            "no version",
		strings.Replace(good, `"seen"`, `"","reply":{"status":500}`, 1):     "200 to 299",
		strings.Replace(good, "seen", strings.Repeat("x", 1001), 1):         "at most 1000 characters",
		verdicts(t, "unknown", op):                                          "applied or not-applied",
		verdicts(t, "applied", slices.Repeat([]ops.Operation{op}, 1001)...): "several requests",
	} {
		requireProblem(t, c.settle("k", body), http.StatusBadRequest, "request-invalid", words)
	}
	requireProblem(t, c.call(http.MethodPost, settlements, good), http.StatusBadRequest, "key-missing", "Idempotency-Key")
	requireProblem(t, c.settle("k", good, "Content-Type", "text/plain"), http.StatusUnsupportedMediaType, "request-invalid", "application/json")
	requireProblem(t, c.settle("k", good, "Authorization", "Bearer wrong"), http.StatusUnauthorized, "caller-unverified", "token")
	requireProblem(t, c.settle("k", good, "Sec-Fetch-Site", "cross-site"), http.StatusForbidden, "origin-refused", "another site")
	signedIn := []string{"Authorization", "Bearer " + token}
	requireProblem(t, opstest.Call(t, http.MethodDelete, c.url+settlements, "", signedIn...), http.StatusMethodNotAllowed, "request-invalid", "GET, POST")
	requireProblem(t, opstest.Call(t, http.MethodGet, c.url+"/api/v2", "", signedIn...), http.StatusNotFound, "not-found", "openapi.yaml")
	require.Equal(t, ledger.Unknown, store.ByKey("a").State)

	// No refusal has used the key up.
	withReply := strings.Replace(good, `"seen"`, `"","reply":{"status":201,"body":"{\"id\":7}"}`, 1)
	require.Equal(t, http.StatusCreated, c.settle("k", withReply).Status)
	require.JSONEq(t, `{"id":7}`, get[ops.Report](c, "/api/v1/operations/"+op.ID.String()).Reply.Body)
}

func TestSemelCheckPasses(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, c client, args ...string) {
		t.Helper()
		args = append([]string{"check", c.url, "-H", "Authorization: Bearer " + token, "--pause", "10ms", "--json"}, args...)
		result := testproc.Run(t, args...)
		require.Zero(t, result.Status, result.Stdout+result.Stderr)
		type report struct {
			Results []struct{ Operation, Check, Status string }
		}
		var passed []string
		for _, r := range decode[report](t, result.Stdout).Results {
			if r.Status == "pass" && strings.HasPrefix(r.Operation, "POST") {
				passed = append(passed, r.Check)
			}
		}
		// The listener has one token, so there is no second caller for other-caller to compare.
		keyed := []string{"replay", "concurrent", "lost-answer", "other-payload", "new-key"}
		require.ElementsMatch(t, keyed, passed, result.Stdout)
	}
	t.Run("from the document that it serves", func(t *testing.T) {
		t.Parallel()
		store := unknowns(t, "a")
		check(t, serve(t, store))
		require.Equal(t, ledger.Unknown, store.ByKey("a").State)
	})
	// The document's example is a dry run.
	t.Run("settling an operation", func(t *testing.T) {
		t.Parallel()
		store := unknowns(t, "a")
		c := serve(t, store)
		body := verdicts(t, "applied", c.list("").Operations...)
		plan := filepath.Join(t.TempDir(), "plan.yaml")
		text := fmt.Sprintf("checks:\n- write: {request: POST %s, json: %s}\n  other_payload: %s\n  observe: GET %[1]s\n",
			settlements, body, strings.Replace(body, "seen", "seen again", 1))
		require.NoError(t, os.WriteFile(plan, []byte(text), 0o600))
		check(t, c, "--plan", plan)
		require.Equal(t, ledger.Done, store.ByKey("a").State)
		require.Len(t, store.ByKey("a").Notes, 1)
	})
}
