package formats

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/testserver"
	"millrace/internal/testserver/pgtest"
)

// A change is one message from Debezium, in each encoding. A tombstone has only its key.
type change struct{ key, keySchema, avroKey, wrapped, bare, schema, avro []byte }

// capture runs Debezium on a database, and returns each table's changes: its
// snapshot, and then what the statements do.
func capture(t *testing.T, db *pgtest.Database, statements string) map[string][]change {
	db.Query(t, "CREATE TABLE signal (id int PRIMARY KEY); INSERT INTO signal VALUES (1)")
	host, port, _ := strings.Cut(db.Server.Addr, ":")
	cmd := java(t, "Capture.java", "name=test", "connector.class=io.debezium.connector.postgresql.PostgresConnector", "plugin.name=pgoutput",
		"offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore", "topic.prefix=s", "poll.interval.ms=20",
		"database.hostname="+host, "database.port="+port, "database.user=postgres", "database.dbname="+db.Name)
	output, writer, err := os.Pipe()
	testserver.Check(t, err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = writer, os.Stderr
	child, err := testserver.StartChild(cmd)
	testserver.Check(t, err)
	defer child.Kill()
	writer.Close()
	testserver.Check(t, output.SetReadDeadline(time.Now().Add(2*testserver.Patience)))

	changes, lines := map[string][]change{}, bufio.NewScanner(output)
	for lines.Buffer(nil, 1<<20); len(changes["signal"]) < 2; {
		if !lines.Scan() {
			t.Fatalf("Debezium stopped: %v", lines.Err())
		}
		words := strings.Fields(lines.Text())
		var parts [7][]byte
		for i, word := range words[1:] {
			parts[i], err = base64.StdEncoding.DecodeString(word)
			testserver.Check(t, err)
		}
		table := strings.TrimPrefix(words[0], "s.public.")
		changes[table] = append(changes[table], change{parts[0], parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]})
		if table == "signal" && len(changes[table]) == 1 { // so the snapshot's view is fixed
			db.Query(t, statements+"; INSERT INTO signal VALUES (2)")
		}
	}
	return changes
}

var encodings = []string{"wrapped", "bare", "avro"}

// replicate produces the changes in an encoding, and runs ingestd on them.
func (r *rig) replicate(changes []change, encoding, settings string) {
	r.Helper()
	r.drain(r.produceChanges(changes, encoding) + "batch_rows = 100\n" + settings).ends(0)
}

// produceChanges returns the settings that read them.
func (r *rig) produceChanges(changes []change, encoding string) string {
	r.Helper()
	var records []*kgo.Record
	framings := map[string][]byte{}
	frame := func(schema, record []byte) []byte {
		if schema == nil {
			return nil
		}
		if framings[string(schema)] == nil {
			framings[string(schema)] = r.register(fmt.Sprint(len(framings)), sr.Schema{Schema: string(schema)})
		}
		return join(framings[string(schema)], record)
	}
	for _, c := range changes {
		key, value := c.key, map[string][]byte{"wrapped": c.wrapped, "bare": c.bare}[encoding]
		if encoding == "avro" {
			key, value = frame(c.keySchema, c.avroKey), frame(c.schema, c.avro)
		}
		records = append(records, &kgo.Record{Key: key, Value: value, Partition: int32(crc32.ChecksumIEEE(key) % 3)})
	}
	r.topic.ProduceRecords(r, records)
	if encoding == "avro" {
		return "format = 'debezium-avro'\n" + r.useRegistry()
	}
	return "format = 'debezium-json'\n"
}

func (r *rig) createReplacing(columns string) {
	r.sql("CREATE TABLE t (" + columns + ", version UInt64, deleted UInt8) ENGINE = ReplacingMergeTree(version, deleted) ORDER BY id" + window)
}

const (
	orderColumns = "id int PRIMARY KEY, note text, uid uuid NOT NULL, price numeric(10, 2), day date, at timestamp"
	typedColumns = `id int PRIMARY KEY, whole numeric(10, 0), free numeric, day date, ms timestamp(3), us timestamp, zoned timestamptz, clock time, took interval,
		blob bytea, doc jsonb, ratio real, bits bit(10), address inet, prices numeric(10, 2)[], days date[], names text[]`
	largeColumns = "id int PRIMARY KEY, n int, note text, blob bytea, doc jsonb, names text[], numbers bigint[], days date[], uids uuid[], blobs bytea[], pairs hstore"
)

func randomChanges(random *rand.Rand, count int) string {
	var statements []string
	for i := range count {
		id, n := random.IntN(60), random.IntN(1e6)
		values := fmt.Sprintf("nullif('n%d', 'n0'), md5('%d')::uuid, %[2]d / 100.0 - 5000, date '1960-01-01' + %[2]d %% 30000, timestamp '2000-01-01' + %[2]d * interval '1.000001 s'", n%5, n)
		switch choice := random.IntN(10); {
		case i == count/2:
			statements = append(statements, "ALTER TABLE orders ADD COLUMN later int")
		case choice < 2:
			statements = append(statements, fmt.Sprint("DELETE FROM orders WHERE id = ", id))
		case choice < 3:
			statements = append(statements, fmt.Sprintf("UPDATE orders SET id = %d WHERE id = %d", 100+i, id))
		default:
			statements = append(statements, fmt.Sprintf("INSERT INTO orders VALUES (%d, %s) ON CONFLICT (id) DO UPDATE SET (note, uid, price, day, at) = (%[2]s)", id, values))
		}
	}
	return strings.Join(statements, ";")
}

func TestDebezium(t *testing.T) {
	source := pgtest.New(t, pgtest.Options{Settings: []string{"wal_level = logical"}}).NewDatabase(t)
	source.Query(t, `CREATE EXTENSION hstore; CREATE TABLE orders (`+orderColumns+`); CREATE TABLE typed (`+typedColumns+`); CREATE TABLE large (`+largeColumns+`);
		CREATE TABLE wide (id int PRIMARY KEY, n int NOT NULL DEFAULT 7); INSERT INTO wide VALUES (0, 5), (1, 0), (2, 7);
		ALTER TABLE wide REPLICA IDENTITY FULL;
		INSERT INTO orders SELECT n, 'first', md5(n::text)::uuid FROM generate_series(40, 79) n;
		INSERT INTO typed VALUES (1, -2658824, -1234567890123456789012.34567, '0044-03-15 BC', '1969-01-01 01:02:03.456', '1970-02-01 00:00:00.000001', '2024-01-01 01:02:03.456789+02',
			'23:59:59.999999', '4:05:06.7', '\x00ff', '{"a": [1]}', 0.1, '1000000011', '10.0.0.0/8', '{-1.50,NULL}', '{2020-01-01}', '{"a,b",NULL}');
		INSERT INTO typed (id, ms, us, zoned, ratio) VALUES (2, '-infinity', 'infinity', 'infinity', 'NaN');
		DO $$ DECLARE c text; BEGIN FOREACH c IN ARRAY '{note,blob,doc,names,numbers,days,uids,blobs,pairs}'::text[] LOOP
			EXECUTE format('ALTER TABLE large ALTER %I SET STORAGE EXTERNAL', c); END LOOP; END $$;
		INSERT INTO large SELECT n, 0, x, x::bytea, to_jsonb(x), ARRAY[x], array_fill(1, '{900}'), array_fill(date '2020-01-01', '{900}'),
			array_fill(md5(x)::uuid, '{300}'), ARRAY[x::bytea], hstore('k', x) FROM repeat('x', 3000) x, generate_series(1, 2) n`)
	changes := capture(t, source, "DELETE FROM wide WHERE id < 2; UPDATE large SET n = 1 WHERE id = 1; UPDATE large SET id = 3 WHERE id = 2;"+randomChanges(rand.New(rand.NewPCG(1, 0)), 600))
	inSource := func(sql string) string { return strings.ReplaceAll(source.Query(t, sql), "\t", "|") }

	for _, encoding := range encodings {
		t.Run("random changes/"+encoding, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				if r.clickHouse {
					r.createReplacing("id Int32, note Nullable(String), uid UUID, price Nullable(Decimal(10, 2)), day Nullable(Date32), at Nullable(DateTime64(6, 'UTC')), op String, lsn UInt64")
				} else {
					r.create(orderColumns + ", op text, lsn bigint")
				}
				settings := "columns = {op = '__op', lsn = '__source_lsn'}\n"
				if encoding == "bare" {
					settings += "debezium.types.price = 'Decimal(2)'"
				}
				r.replicate(changes["orders"], encoding, settings)
				const inPostgres = "SELECT id, note, uid, (price * 100)::int, day, (extract(epoch FROM at) * 1e6)::bigint FROM %s ORDER BY id"
				r.expect(r.pick("SELECT id, note, uid, toInt32(price * 100), day, toUnixTimestamp64Micro(at) FROM t FINAL ORDER BY id", fmt.Sprintf(inPostgres, "t")),
					inSource(fmt.Sprintf(inPostgres, "orders")))
				r.expect("SELECT DISTINCT op FROM t"+r.pick(" FINAL", "")+" WHERE lsn > 0 ORDER BY op", "c\nr\nu")
				r.expect("SELECT count(*) FROM t_rejects", "0")
			})
		})
		t.Run("a key that is too wide/"+encoding, func(t *testing.T) {
			r := newRig(t, true)
			r.sql("CREATE TABLE t (id Int32, n Int32, version UInt64, deleted UInt8) ENGINE = ReplacingMergeTree(version, deleted) ORDER BY (n, id)" + window)
			format := r.produceChanges(changes["wide"], encoding)
			r.drain(format).ends(1, `it has "n"`, "wider_key")
			r.expect("SELECT count() FROM t", "0")
			r.drain(format + "debezium.wider_key = true").ends(0)
			r.expect("SELECT id, n FROM t FINAL", "2|7")
		})
		t.Run("unchanged values/"+encoding, func(t *testing.T) {
			settings := map[string]string{"bare": "debezium.types = {blob = 'bytes', blobs = 'bytes'}"}[encoding]
			onBoth(t, func(r *rig) {
				if r.clickHouse {
					r.createReplacing("id Int32, n Int32, note String")
					r.replicate(changes["large"], encoding, settings)
					r.expect("SELECT id, n, length(note) FROM t FINAL", "1|0|3000")
					r.expect("SELECT count(*) FROM t_rejects WHERE error_message LIKE '%REPLICA IDENTITY FULL%'", "2")
					return
				}
				r.create(strings.Replace(largeColumns, "hstore", "jsonb", 1))
				r.replicate(changes["large"], encoding, settings)
				const digest = "SELECT id, n, md5((note, blob, doc, names, numbers, days, uids, blobs, pairs::jsonb)::text) FROM "
				r.expect(digest+"t", inSource(digest+"large WHERE id = 1"))
				r.expect("SELECT count(*) FROM t_rejects WHERE error_message LIKE '%REPLICA IDENTITY FULL%'", "1") // the row under its new key
			})
		})
		t.Run("types/"+encoding, func(t *testing.T) {
			r := newRig(t, false)
			r.create(typedColumns)
			if encoding != "bare" {
				r.replicate(changes["typed"], encoding, "")
				r.expect("SELECT * FROM t ORDER BY id", inSource("SELECT * FROM typed ORDER BY id"))
				return
			}
			// Each run names the type of one more field, and the next that could be misread is refused.
			r.sql("ALTER TABLE t DROP bits")
			var types []string
			for _, field := range []string{"whole = 'Decimal(0)'", "ms = 'Timestamp'", "us = 'MicroTimestamp'", "clock = 'MicroTime'", "took = 'MicroDuration'", "blob = 'bytes'", "prices = 'Decimal(2)'"} {
				r.replicate(changes["typed"][:1], encoding, "debezium.types = {"+strings.Join(types, ", ")+"}")
				r.expect(`SELECT error_column, error_reason FROM t_rejects ORDER BY kafka_offset DESC LIMIT 1`, strings.Fields(field)[0]+"|ambiguous")
				types = append(types, field)
			}
			r.replicate(changes["typed"], encoding, "debezium.types = {"+strings.Join(types, ", ")+"}")
			source.Query(t, "CREATE VIEW no_bits AS SELECT id, whole, free, day, ms, us, zoned, clock, took, blob, doc, ratio, address, prices, days, names FROM typed")
			r.expect("SELECT * FROM t ORDER BY id", inSource("SELECT * FROM no_bits ORDER BY id"))
		})
	}
}

func TestChangesNeedATableThatCanTakeThem(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("id integer")
		r.drain("format = 'debezium-json'").ends(1, r.pick("ReplacingMergeTree(version, deleted)", "key"))
	})
}
