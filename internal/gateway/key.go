package gateway

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/recipe"
	"github.com/semel/semel/internal/wire/claimed"
	"github.com/semel/semel/internal/wire/httpmsg"
	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/outcome"
	"github.com/semel/semel/retry"
)

// carriage says ahead of the first attempt how the key will travel, so that the
// ledger has this even if the process dies during that attempt.
func (h *Handler) carriage(r *http.Request) outcome.Carriage {
	return retry.CarriageOf(h.settings.Recipe.Planner, r, h.forwardedKey(r, semel.ClaimOf(r.Context())))
}

// forwardedKey returns the key that the upstream is to see. For a write that is in
// doubt, the sender replaces it with the one that the ledger says went before.
func (h *Handler) forwardedKey(r *http.Request, claim *semel.Claim) string {
	key := semel.Key(r.Context())
	stated, _ := httpmsg.HeaderKey(r.Header)
	fromKeySource := h.settings.Key != "" && stated != key
	switch h.settings.Recipe.Key {
	case recipe.KeyDerived:
		return claim.DeriveKey(recipe.KeyStep)
	case recipe.KeyEmbedded:
		// The caller embeds a Repeatability-Request-ID as it spelt it, not in lower case.
		if spelt := r.Header.Get(httpmsg.RepeatabilityID); strings.EqualFold(spelt, key) {
			return spelt
		}
	case recipe.KeyHonoured:
		// An order number may be the key on another route too, and the upstream would
		// answer this write with that one's reply.
		if fromKeySource || h.separatesKey(r, claim.History()) {
			return claim.DeriveKey(recipe.KeyStep)
		}
	case recipe.KeyPassed:
		if fromKeySource {
			return cmp.Or(stated, key)
		}
	}
	return key
}

// separatesKey reports whether a caller's own Idempotency-Key must be replaced. Two
// writes that the gateway keeps apart may reach the upstream under one account, which
// would answer the second with the first one's reply.
func (h *Handler) separatesKey(r *http.Request, history outcome.History) bool {
	switch {
	case h.settings.RawKey:
		return false
	case !h.settings.sharesKeys() && !h.hasClaimedScope(r):
		return false
	case history.Doubt && history.Carriage == outcome.Carriage{}:
		// The first release sent this write under the raw key. Another would apply it again.
		return false
	case h.settings.Format1:
		// A node of the first release may resume this write, and would use the raw key.
		h.warnFormat1()
		return false
	}
	return true
}

// checkSharedKey refuses to resume a doubt that went with the caller's raw key, on a
// route that now derives its keys, if another caller has used that key too. The
// resend must keep the raw key, and the upstream could answer with the other's reply.
func (h *Handler) checkSharedKey(ctx context.Context, claim *semel.Claim, key string) error {
	history := claim.History()
	sent := history.Carriage.Key
	mayResend := h.settings.Recipe.Key == recipe.KeyHonoured && history.Doubt && !history.LookOnly
	if !mayResend || sent == "" || sent == key || key != claim.DeriveKey(recipe.KeyStep) {
		return nil
	}
	rivals, err := claimed.Of(claim).Rivals(ctx)
	if len(rivals) > 0 {
		return &retry.EvidenceError{
			Cause: "another caller's write went to the upstream under the same key, and a resend may get its reply",
		}
	}
	return err
}

// hasClaimedScope reports whether the default scope gives the request's JWT keys of its own.
func (h *Handler) hasClaimedScope(r *http.Request) bool {
	return h.settings.Scope.IsDefault() && identity.ClaimsOf(r.Header).Subject() != ""
}

func (h *Handler) warnFormat1() {
	h.warnedFormat1.Do(func() {
		const warning = "keys go to the upstream as callers sent them, so it may answer one caller with " +
			"another's reply: stop the old nodes, run semel ops upgrade and restart; " +
			"or set raw_key (--raw-key) if the upstream keeps callers' keys apart"
		h.logger.Warn(warning, "route", h.settings.Pattern)
	})
}
