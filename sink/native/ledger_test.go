package native

import (
	"errors"
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
)

// A batch's first run withdraws it while another run is repeating it. Later runs must not take its place.
func TestWithdrawalEndsOnlyItsOwnClaim(t *testing.T) {
	server := chtest.NewDatabase(t)
	server.Query(t, "CREATE TABLE t (n UInt32)"+withWindow)
	server.Query(t, "INSERT INTO t VALUES (1)")
	table := tableOf(t, openDB(t, server.URL), "t")
	start := func() (sink.IntentLedger, []sink.Entry) {
		ledger := table.Ledger().(sink.IntentLedger)
		entries, err := ledger.Read(t.Context(), []string{"file"})
		testserver.Check(t, err)
		return ledger, entries
	}
	write := func(ledger sink.IntentLedger, state sink.EntryState, token string) []sink.Entry {
		entries := []sink.Entry{{Path: "file", End: 10, Rows: 1, Parts: 1, Token: token, State: state}}
		testserver.Check(t, ledger.Write(t.Context(), entries))
		return entries
	}
	first, _ := start()
	write(first, sink.Claimed, "A")
	repeater, _ := start()
	write(first, sink.Withdrawn, "A")
	early, found := start()
	if len(found) != 0 {
		t.Fatalf("a withdrawn claim is found: %+v", found)
	}
	testserver.Check(t, repeater.CheckClaim(t.Context(), write(repeater, sink.Claimed, "A")))

	if err := early.CheckClaim(t.Context(), write(early, sink.Claimed, "B")); !errors.Is(err, sink.ErrContested) {
		t.Errorf("the place of a batch that is being repeated is taken: %v", err)
	}
	write(early, sink.Withdrawn, "B")
	late, found := start()
	if len(found) != 1 || found[0].Token != "A" || found[0].State != sink.Claimed {
		t.Fatalf("want only A, in doubt: %+v", found)
	}
	write(late, sink.Withdrawn, "A") // as for --assume-missing
	if _, found := start(); len(found) != 0 {
		t.Errorf("a verdict leaves claims: %+v", found)
	}
}
