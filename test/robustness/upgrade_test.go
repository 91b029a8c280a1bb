//go:build unix

package robustness

import (
	"math/rand/v2"
	"os"
	"strings"

	"github.com/stretchr/testify/require"
)

// stage is how far a run has come from the first release.
type stage int32

const (
	// stageReleased lasts while any node runs the first release.
	stageReleased stage = iota - 1
	// stageCurrent has today's nodes on the release's ledger. Most scenarios start here.
	stageCurrent
	stageFormat2
)

var ledgerKey = strings.Repeat("5e", 32)

// upgradeMilestones are the manual's steps to upgrade and then encrypt a ledger, each
// at a percentage of the run. Writes and faults go on meanwhile.
var upgradeMilestones = []struct {
	percent int
	reach   processFault
}{
	{6, replaceRelease(0)},
	{10, replaceRelease(1)},
	{14, replaceRelease(2)},
	{20, upgradeLedger},
	{26, restartWithKeys("none," + ledgerKey)},
	{29, restartWithKeys(ledgerKey + ",none")},
	{32, rekey},
}

// begin starts the nodes on an empty ledger: as the first release, if the run has it.
func (c *cluster) begin() {
	c.reached.Store(int32(stageFormat2))
	if c.programs.release != "" {
		c.reached.Store(int32(stageReleased))
		for slot := range c.released {
			c.released[slot] = true
		}
	}
	c.startAll()
}

// restart kills a node, so that its successor finds its leases too.
func (c *cluster) restart(slot int) {
	c.stop(os.Kill, slot)
	c.start(slot)
}

func replaceRelease(slot int) processFault {
	return func(c *cluster, _ *rand.Rand) {
		c.released[slot] = false
		c.restart(slot)
		if c.released == [clusterSize]bool{} {
			c.reached.Store(int32(stageCurrent))
		}
	}
}

func upgradeLedger(c *cluster, _ *rand.Rand) {
	var moved struct{ From, To int }
	c.ops(&moved, "upgrade", "--yes")
	require.Equal(c.t, 1, moved.From, "the ledger must have stayed as the release made it")
	c.history.note("ledger upgraded", "")
	c.store.indexKeys(c)
	for slot := range clusterSize {
		c.restart(slot)
	}
	c.reached.Store(int32(stageFormat2))
}

func restartWithKeys(keys string) processFault {
	return func(c *cluster, _ *rand.Rand) {
		c.ledgerKeys = keys
		for slot := range clusterSize {
			c.restart(slot)
		}
	}
}

// rekey encrypts the older records. Whatever starts afterwards has only the one key.
func rekey(c *cluster, _ *rand.Rand) {
	var done struct{ Rewritten int }
	c.ops(&done, "rekey")
	c.tally["records encrypted by ops rekey"] += done.Rewritten
	c.history.note("ledger rekeyed", "")

	c.ledgerKeys = ""
	_, complaint := c.tryOps("list", "--limit", "1")
	require.Contains(c.t, complaint, "wrong or missing ledger key")
	c.ledgerKeys = ledgerKey
}
