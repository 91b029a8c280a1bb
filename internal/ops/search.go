package ops

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/semel/semel/internal/wire/bookkeeping"
	"github.com/semel/semel/internal/wire/identity"
	"github.com/semel/semel/ledger"
)

// No store has an index of keys. Up to this many records, reading them all is quick.
const maxQuickKeyScan = 20_000

// OnlyOpenSearched is what a person is told of a filter that [Filter.SearchesOnlyOpen].
const OnlyOpenSearched = "Parts of keys and recorded values were searched among open operations only: " +
	"those that are queued, running, unknown or failed."

// search finds what a person typed in a record, whatever its case.
type search struct {
	text string
	// name and value are set if the text is NAME=VALUE, as a list shows a recorded value.
	name, value string
	// amounts are the numbers that the text, or its value, may stand for.
	amounts []string
}

func newSearch(typed string) search {
	s := search{text: strings.ToLower(unquote(typed))}
	if name, value, _ := strings.Cut(s.text, "="); name != "" && unquote(value) != "" {
		s.name = strings.TrimSpace(name)
		s.value = unquote(value)
		s.amounts = amountsOf(s.value)
	} else {
		s.amounts = amountsOf(s.text)
	}
	return s
}

var closingQuotes = map[rune]rune{'"': '"', '\'': '\'', '`': '`', '“': '”', '‘': '’', '„': '“', '«': '»'}

// unquote removes the quotes that a text has when it is pasted from a log or a message.
func unquote(text string) string {
	text = strings.TrimSpace(text)
	opening, size := utf8.DecodeRuneInString(text)
	if closing, isQuote := closingQuotes[opening]; isQuote {
		if inner, isClosed := strings.CutSuffix(text[size:], string(closing)); isClosed {
			return strings.TrimSpace(inner)
		}
	}
	return text
}

func (s search) finds(r *ledger.Record) bool {
	// The upstream's log has the key as it was sent, which may be a derived one.
	for _, text := range [...]string{r.Key, r.Carriage.Key, r.Path, r.Summary} {
		if containsFold(text, s.text) {
			return true
		}
	}
	for name, value := range r.Details {
		switch {
		case containsFold(value, s.text):
			return true
		case s.name != "" && !strings.EqualFold(name, s.name):
		case s.name != "" && containsFold(value, s.value), s.isAmount(value):
			return true
		}
	}
	return false
}

func (s search) isAmount(value string) bool {
	if len(s.amounts) == 0 {
		return false
	}
	number, isNumber := recordedAmount(value)
	return isNumber && slices.Contains(s.amounts, number)
}

func containsFold(text, lowerPart string) bool {
	return strings.Contains(strings.ToLower(text), lowerPart)
}

// walkSearch is [Walk] for a filter that [Filter.SearchesOnlyOpen]. Its first page
// starts with the settled operations whose whole key is the text.
func walkSearch(
	ctx context.Context,
	store ledger.Store,
	f Filter,
	cursor string,
	limit int,
	visit func(ledger.Record) error,
) (string, error) {
	if cursor != "" {
		return walk(ctx, store, f.narrowed(), cursor, limit, visit)
	}
	found := 0
	count := func(r ledger.Record) error {
		found++
		return visit(r)
	}
	byKey := f
	byKey.Search = ""
	byKey.Key = unquote(f.Search)
	byKey.States = []ledger.State{ledger.Released, ledger.Done}

	groups, err := store.Count(ctx)
	if err != nil {
		return "", err
	}
	isSmall := sizeOf(groups) <= maxQuickKeyScan
	if isSmall {
		_, err = walk(ctx, store, byKey, "", 0, count)
	} else {
		err = visitUnscoped(ctx, store, byKey, groups, count)
	}
	if err != nil {
		return "", err
	}
	if limit > 0 {
		limit = max(limit-found, 1)
	}
	next, err := walk(ctx, store, f.narrowed(), "", limit, count)
	if err != nil || found > 0 || isSmall {
		return next, err
	}
	// "Nothing matches" must not be said of a key that was applied, however long it takes.
	return walk(ctx, store, byKey, "", 0, visit)
}

func sizeOf(groups []ledger.Group) (records int) {
	for _, g := range groups {
		records += g.Count
	}
	return records
}

// visitUnscoped visits the matches of a filter by key whose IDs can be worked out,
// which are those that have no scope.
func visitUnscoped(
	ctx context.Context,
	store ledger.Store,
	f Filter,
	groups []ledger.Group,
	visit func(ledger.Record) error,
) error {
	tried := map[string]bool{}
	for _, g := range groups {
		if tried[g.Namespace] || bookkeeping.Includes(g.Namespace) || f.Namespace != "" && g.Namespace != f.Namespace {
			continue
		}
		tried[g.Namespace] = true
		r, err := store.Get(ctx, ledger.NewID(g.Namespace, ledger.Digest{}, identity.StoredKey(f.Key)))
		if errors.Is(err, ledger.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if !f.Matches(r, store.Now()) {
			continue
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}
