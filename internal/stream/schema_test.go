package stream

import "testing"

func TestFollowsTheTableWhileRunning(t *testing.T) {
	onBoth(t, 1, "id integer, n smallint, old integer", func(r *rig) {
		r.start()
		r.produce(`{"id":1,"n":1,"old":1}`)
		r.await("SELECT count(*) FROM t", "1")

		r.sql("ALTER TABLE t ADD COLUMN added integer DEFAULT 0")
		r.produce(`{"id":2,"n":1,"old":1,"added":5}`)
		r.await("SELECT count(*) FROM t", "2")

		r.widen("n")
		r.produce(`{"id":3,"n":40000,"old":1,"added":6}`)
		r.await("SELECT count(*) FROM t", "3")

		r.sql("ALTER TABLE t DROP COLUMN old")
		r.produce(`{"id":4,"n":1,"old":1,"added":7}`)
		r.await("SELECT * FROM t ORDER BY id", "1 1 0,2 1 5,3 40000 6,4 1 7")
		r.expect("SELECT count(*) FROM t_rejects", "0")
	})
}
