package main

import (
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
)

func TestExample(t *testing.T) {
	db := chtest.NewDatabase(t)
	testserver.Check(t, run(t.Context(), db.URL))
	if got := db.Query(t, "SELECT * FROM readings ORDER BY sensor"); got != "attic\t24.5\ncellar\t11" {
		t.Errorf("the table holds %q", got)
	}
}
