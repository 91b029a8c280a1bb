// Package bookkeeping names the namespaces whose records stand for no operation. A
// summary leaves them out, and a listing gives them only to a query that names one.
package bookkeeping

const (
	// Observations holds what a guard that only observes has seen.
	Observations = "semel:observations"
	// Receipts holds the result of each request to settle, so that a repeat gets it again.
	Receipts = "semel:receipts"
)

// Includes reports whether a namespace is one of these.
func Includes(namespace string) bool { return namespace == Observations || namespace == Receipts }
