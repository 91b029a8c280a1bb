package semel

import (
	"context"

	"github.com/semel/semel/internal/wire/claimed"
	"github.com/semel/semel/internal/wire/evidence"
	"github.com/semel/semel/ledger"
	"github.com/semel/semel/outcome"
)

func init() {
	claimed.Of = func(journal outcome.Journal) claimed.Claim {
		// A journal that embeds a claim has the method too.
		if claim, ok := journal.(interface{ inner() innerClaim }); ok {
			return claim.inner()
		}
		return nil
	}
}

// innerClaim is a claim as the module's other packages see it.
type innerClaim struct{ *Claim }

func (c *Claim) inner() innerClaim { return innerClaim{c} }

// Scope implements [claimed.Claim].
func (c innerClaim) Scope() ledger.Digest {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.record.Scope
}

// Rivals implements [claimed.Claim].
func (c innerClaim) Rivals(ctx context.Context) ([]outcome.Reply, error) {
	c.mu.Lock()
	record := c.record
	c.mu.Unlock()
	if record.Scope.IsZero() && !c.guard.sawScope.Load() {
		// Without scopes a key has one record, and the search reads the whole namespace.
		return nil, nil
	}
	return evidence.Rivals(ctx, c.guard.config.Store, &record)
}
