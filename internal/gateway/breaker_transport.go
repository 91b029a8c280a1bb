package gateway

import (
	"context"
	"hash/maphash"
	"net/http"
	"strings"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/wire/claimed"
	"github.com/semel/semel/internal/wire/endpoint"
	"github.com/semel/semel/internal/wire/httpmsg"
	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/retry"
)

// circuitOpen is the breaker's refusal of a write, and how long it will last.
type circuitOpen struct{ wait time.Duration }

func (circuitOpen) Error() string { return "the circuit breaker is open" }

// passKey finds a write's [pass] in the context of its attempts.
type passKey struct{}

// callerSeed is random, so that a caller's number in the log says nothing of its credentials.
var callerSeed = maphash.MakeSeed()

// endpointOf names the endpoint of a request that is on its way to the upstream.
func (s *Settings) endpointOf(r *http.Request) string {
	basePath := strings.TrimSuffix(s.Upstream.EscapedPath(), "/")
	return endpoint.Name(r.Method, strings.TrimPrefix(r.URL.EscapedPath(), basePath))
}

// callerOf returns a digest of a write's trusted scope, or else of its credentials. A
// subject that a token merely claims would let one caller pause another.
func (s *Settings) callerOf(r *http.Request, claim *semel.Claim) uint64 {
	if s.Scope.NamesCallers() {
		return maphash.Comparable(callerSeed, claimed.Of(claim).Scope())
	}
	var digest maphash.Hash
	digest.SetSeed(callerSeed)
	// A maphash never fails to write.
	for _, part := range httpmsg.Credentials(r.Header, s.Credentials) {
		_, _ = digest.WriteString(part)
	}
	_, _ = digest.WriteString(identity.UnlistedKeys(r.Header, s.Credentials))
	return digest.Sum64()
}

// protect puts the breaker between the guard and the sender. Replays never get that
// far, and a repeat that settles an earlier doubt is let through: it adds no unknown.
func (b *breaker) protect(settings *Settings, sender http.RoundTripper) http.RoundTripper {
	if b == nil {
		return sender
	}
	return httpmsg.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		claim := semel.ClaimOf(r.Context())
		if claim == nil || claim.History().Doubt {
			return sender.RoundTrip(r)
		}
		p, wait := b.admit(origin{caller: settings.callerOf(r, claim), endpoint: settings.endpointOf(r)}, time.Now())
		if wait > 0 {
			return nil, circuitOpen{wait}
		}
		response, err := sender.RoundTrip(r.WithContext(context.WithValue(r.Context(), passKey{}, p)))
		b.ended(p, retry.ResultOf(response, err).Outcome, time.Now())
		return response, err
	})
}

// watch tells the breaker of each write that is on the wire.
func (b *breaker) watch(wire http.RoundTripper) http.RoundTripper {
	if b == nil {
		return wire
	}
	return httpmsg.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		p, admitted := r.Context().Value(passKey{}).(*pass)
		if !admitted || !httpmsg.IsWrite(r) {
			return wire.RoundTrip(r)
		}
		b.sending(p, time.Now())
		response, err := wire.RoundTrip(r)
		b.answered(p, err == nil && response.StatusCode < http.StatusBadRequest, time.Now())
		return response, err
	})
}
