package pgcopy

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/sink"
)

// A definition is what the catalog says of a table, as far as it decides how
// rows are converted and written.
type definition struct {
	OID, Namespace, Relation, Name string
	Kind                           string // as in pg_class.relkind
	// Intercepted says that rules or row-level security apply, as COPY cannot.
	Intercepted bool
	// Triggers and Checks say that the table or a partition has any for its rows.
	Triggers, Checks bool
	// SelfReferences is "", or says when a foreign key to the table itself is
	// checked: "immediate" or "deferred".
	SelfReferences string
	// MayStage says that the user may make temporary tables.
	MayStage   bool
	Attributes []attribute
	// UniqueKeys can serve an upsert. The primary key is first.
	UniqueKeys []uniqueKey
	// UniqueIndexes also counts those that cannot, and exclusion constraints.
	UniqueIndexes int
}

type attribute struct {
	Name, TypeName                 string
	Type                           uint32
	Modifier, Dimensions           int
	NotNull, HasDefault, Generated bool
	// LooseCollation says that different bytes can be equal text.
	LooseCollation bool
	Sequence       *sequence
}

type uniqueKey struct {
	Primary bool
	Columns []string
}

const definitionSQL = `
SELECT json_build_object(
	'OID', c.oid::text, 'Namespace', n.nspname, 'Relation', c.relname,
	'Name', format('%I.%I', n.nspname, c.relname), 'Kind', c.relkind,
	'Intercepted', c.relhasrules OR row_security_active(c.oid),
	'Triggers', EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (tree) AND NOT tgisinternal),
	'Checks', EXISTS (SELECT FROM pg_constraint WHERE conrelid = ANY (tree) AND contype = 'c'),
	'SelfReferences', (SELECT max(CASE WHEN condeferred THEN 'deferred' ELSE 'immediate' END)
		FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid),
	'MayStage', has_database_privilege(current_database(), 'TEMP'),
	'UniqueIndexes', (SELECT count(*) FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = ANY (tree)
		AND (indisunique OR indisexclusion) AND (indrelid = c.oid OR NOT i.relispartition)),
	'Attributes', (SELECT json_agg(json_build_object(
			'Name', attname, 'TypeName', format_type(atttypid, atttypmod), 'Type', atttypid::int8,
			'Modifier', atttypmod, 'Dimensions', attndims, 'NotNull', attnotnull,
			'HasDefault', atthasdef OR attidentity <> '', 'Generated', attgenerated <> '',
			'LooseCollation', (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation),
			'Sequence', (SELECT json_build_object('Name', seqrelid::regclass::text,
					'Descending', seqincrement < 0, 'Min', seqmin, 'Max', seqmax)
				FROM pg_sequence WHERE (atthasdef OR attidentity <> '') AND seqrelid = CASE
					WHEN attidentity <> '' THEN pg_get_serial_sequence(c.oid::regclass::text, attname)::regclass::oid
					ELSE (SELECT min(refobjid) FROM pg_attrdef d JOIN pg_depend ON objid = d.oid
						WHERE adrelid = c.oid AND adnum = attnum AND refobjid <> c.oid
						AND classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass
						AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%::regclass)') END)
		) ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
	'UniqueKeys', (SELECT json_agg(json_build_object('Primary', indisprimary, 'Columns',
			(SELECT json_agg(attname ORDER BY attnum) FROM pg_attribute
				WHERE attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1]))
		) ORDER BY NOT indisprimary, indexrelid) FROM pg_index WHERE indrelid = c.oid
		AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
	-- pg_partition_tree would lock every partition.
	LATERAL (SELECT ARRAY(WITH RECURSIVE below (oid) AS (
		SELECT c.oid UNION ALL SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid
	) TABLE below) AS tree OFFSET 0) partitions
WHERE c.oid = to_regclass($1)`

// A pgType is a row of pg_type.
type pgType struct {
	OID            uint32
	Name, Spelling string
	Builtin        bool
	Category       string
	// Base is the type under a domain, which the next four describe.
	Base                 uint32
	Modifier, Dimensions int
	NotNull, HasDefault  bool
	// Element is the type in an array.
	Element uint32
	Labels  []string
}

const typesSQL = `
WITH RECURSIVE used (oid) AS (
	SELECT atttypid FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
	UNION SELECT (SELECT greatest(typbasetype, typelem) FROM pg_type t WHERE t.oid = used.oid) FROM used)
SELECT json_object_agg(oid, json_build_object(
	'OID', oid::int8, 'Name', typname, 'Spelling', format_type(oid, -1),
	'Builtin', typnamespace = 'pg_catalog'::regnamespace, 'Category', typcategory,
	'Base', typbasetype::int8, 'Modifier', typtypmod, 'Dimensions', typndims,
	'NotNull', typnotnull, 'HasDefault', typdefault IS NOT NULL,
	'Element', CASE WHEN typinput = 'array_in'::regproc THEN typelem::int8 END,
	'Labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid)))
FROM pg_type t WHERE oid = ANY (ARRAY(SELECT oid FROM used))`

// A layout is a table's definition, with its row as the server's own caches
// have it. They are current even where an old snapshot hides an ALTER TABLE.
type layout struct {
	definition
	row []pgconn.FieldDescription
}

func (l *layout) sameColumns(other *layout) bool {
	return slices.Equal(l.row, other.row) && reflect.DeepEqual(l.Attributes, other.Attributes)
}

// lockLayout reads a table's layout, and keeps its columns as they are until the
// transaction ends. The name is SQL.
func (tx *Tx) lockLayout(ctx context.Context, name string) (*layout, error) {
	if err := tx.use(ctx); err != nil {
		return nil, err
	}
	// Parsing takes the lock. Unlike LOCK TABLE, it needs no privilege.
	described, err := tx.conn.Prepare(ctx, "", "SELECT * FROM "+name, nil)
	if err != nil {
		return nil, classify(ctx, err)
	}
	l := &layout{row: described.Fields}
	rows, err := tx.Query(ctx, definitionSQL, name)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, failure(sink.Unavailable, "table %s was replaced while it was being read", name)
	}
	if err := json.Unmarshal([]byte(rows[0][0]), &l.definition); err != nil {
		return nil, fmt.Errorf("reading the definition of %s: %w", name, err)
	}
	return l, nil
}

// readTypes returns every type that a table's columns are made of.
func (tx *Tx) readTypes(ctx context.Context, tableOID string) (map[uint32]pgType, error) {
	rows, err := tx.Query(ctx, typesSQL, tableOID)
	if err != nil {
		return nil, err
	}
	var types map[uint32]pgType
	if err := json.Unmarshal([]byte(rows[0][0]), &types); err != nil {
		return nil, fmt.Errorf("reading column types: %w", err)
	}
	return types, nil
}

// serverZone returns the zone in which the server reads a time with no offset.
func (tx *Tx) serverZone(ctx context.Context) (*time.Location, error) {
	rows, err := tx.Query(ctx, `SELECT current_setting('TimeZone'),
		extract(timezone FROM now())::int, count(DISTINCT extract(timezone FROM month))
		FROM generate_series(now(), now() + interval '1 year', interval '1 month') month`)
	if err != nil {
		return nil, err
	}
	name, offset, offsetsInAYear := rows[0][0], rows[0][1], rows[0][2]
	if zone, err := time.LoadLocation(name); err == nil {
		return zone, nil
	}
	if offsetsInAYear == "1" {
		return time.FixedZone(name, int(number(offset))), nil
	}
	return nil, failure(sink.Invalid,
		"the server's time zone %q has no known rules; name one in the URL, as in ?timezone=Europe/Berlin", name)
}
