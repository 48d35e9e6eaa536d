package native

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/sink"
)

const (
	// goodWindow is the number of parts that our tables remember, and that we advise.
	goodWindow = 10000
	// A smaller window can be overrun by the partitions of one batch.
	smallestWindow = 100
)

// Deduplication describes the table and every table that its rows reach, on every
// host that may get them. A host that is down counts as it did when last seen.
func (t *Table) Deduplication(ctx context.Context) (sink.Deduplication, error) {
	var failed error
	answered := 0
	for _, h := range inOrderOfHealth(t.db.hosts) {
		if answered > 0 && h.failedLately() {
			continue
		}
		if err := t.survey(ctx, h); sink.CauseOf(err) == sink.Unavailable || sink.CauseOf(err) == sink.Missing {
			failed = err
		} else if err != nil {
			return sink.Deduplication{}, err
		} else {
			answered++
		}
	}
	if answered == 0 {
		return sink.Deduplication{}, failed
	}
	t.learned.Lock()
	defer t.learned.Unlock()
	total := sink.Deduplication{Window: math.MaxInt32, KeepsRows: len(t.learned.surveys) == 1}
	for _, state := range slices.Sorted(maps.Keys(t.learned.surveys)) {
		merge(&total, t.learned.surveys[state])
	}
	return total, nil
}

func merge(total *sink.Deduplication, d sink.Deduplication) {
	total.Window = min(total.Window, d.Window)
	if d.MaxAge > 0 && (total.MaxAge == 0 || d.MaxAge < total.MaxAge) {
		total.MaxAge = d.MaxAge
	}
	for _, fix := range d.Fixes {
		if !slices.Contains(total.Fixes, fix) {
			total.Fixes = append(total.Fixes, fix)
		}
	}
	total.Parts += d.Parts
	total.Checks, total.Computed = cmp.Or(total.Checks, d.Checks), cmp.Or(total.Computed, d.Computed)
	total.KeepsRows = total.KeepsRows && d.KeepsRows
}

// survey records what one host says. Hosts that share their tokens share one record.
func (t *Table) survey(ctx context.Context, h *host) error {
	reached, err := site{host: h}.reach(ctx, t.name)
	if err != nil {
		return err
	}
	total := sink.Deduplication{Window: math.MaxInt32, KeepsRows: true}
	for i := range reached {
		one, err := t.deduplicationOf(ctx, reached, i)
		if err != nil {
			return err
		}
		merge(&total, one)
	}
	stores := t.storesOf(reached)
	total.KeepsRows = !slices.ContainsFunc(stores, func(d definition) bool { return !keepsRows.MatchString(d.engine) })
	for _, c := range constraintsOf(append(stores, reached[0])) {
		total.Checks += c.name + " CHECK " + c.check + "\n"
	}
	total.Computed = computedBy(append(stores, reached[0]))
	memory, err := t.memoryOf(ctx, h)
	if err != nil {
		return err
	}
	if t.distribution == nil && strings.Contains(memory, h.addr) {
		total.KeepsRows = false // a row that one host lacks may be on another
	}
	t.learned.Lock()
	defer t.learned.Unlock()
	t.learned.surveys[memory] = total
	return nil
}

var keepsRows = regexp.MustCompile(`^(Replicated|Shared)?MergeTree$`)

// storesOf picks the tables that hold the rows as they are: this one, or its shards'.
func (t *Table) storesOf(reached []definition) []definition {
	target, ok := reached[0].distributed()
	if !ok {
		return reached[:1:1]
	}
	return slices.DeleteFunc(slices.Clone(reached), func(d definition) bool {
		return d.site.cluster != target.cluster || d.name != target.local
	})
}

func (t *Table) deduplicationOf(ctx context.Context, reached []definition, i int) (sink.Deduplication, error) {
	d := reached[i]
	problem, err := t.problemWith(ctx, reached, i)
	switch {
	case err != nil || problem != "":
		return sink.Deduplication{Fixes: []string{problem}}, err
	case d.passesOn():
		return sink.Deduplication{Window: math.MaxInt32}, nil
	}
	var result sink.Deduplication
	window := "non_replicated_deduplication_window"
	if d.replicated() {
		window = "replicated_deduplication_window"
		seconds, err := d.setting(ctx, window+"_seconds")
		if err != nil {
			return result, err
		}
		result.MaxAge = time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	err = together(
		func() (err error) { result.Window, err = d.setting(ctx, window); return err },
		func() (err error) { result.Parts, err = d.partsWritten(ctx); return err },
	)
	if err != nil {
		return result, err
	}
	if result.Window < smallestWindow {
		result.Fixes = []string{fmt.Sprintf("ALTER TABLE %s%s MODIFY SETTING %s = %d",
			d.name, onCluster(cmp.Or(d.site.cluster, t.db.cluster)), window, goodWindow)}
	}
	return result, nil
}

// problemWith says why no setting can make a table drop repeats, if that is so.
func (t *Table) problemWith(ctx context.Context, reached []definition, i int) (string, error) {
	d := reached[i]
	switch {
	case !t.db.since(22, 2):
		return "this server cannot drop a repeated insert by its token: upgrade to ClickHouse 22.2 or later", nil
	case t.tokenless != "" && d.name == t.name:
		return t.tokenless, nil
	case d.engine == "":
		return fmt.Sprintf("table %s gets the rows but is missing or hidden from this user: GRANT SHOW TABLES ON %[1]s", d.name), nil
	case d.engine == "Distributed" && d.passesOn():
		return t.problemWithShards(ctx, reached, i)
	case !d.passesOn() && !d.mergeTree():
		return fmt.Sprintf("table %s has the %s engine, which cannot drop a repeated insert: use a MergeTree table", d.name, d.engine), nil
	}
	if cause := t.unstable(reached, i, d.partitionKey); cause != "" {
		return fmt.Sprintf("table %s is partitioned by %s, which rests on %s, so a repeat can fall in a partition that does not know it: "+
			"take that value from the input, or from a column of %s with DEFAULT now()", d.name, d.partitionKey, cause, t.name), nil
	}
	for _, c := range d.constraints() {
		if c.varies() {
			return fmt.Sprintf("constraint %s of table %s can refuse a row in one attempt and take it in the next: "+
				"make it depend on the row alone", c.name, d.name), nil
		}
	}
	return "", nil
}

// setting returns a numeric setting of a MergeTree table: its own, else the server's.
func (d definition) setting(ctx context.Context, name string) (int, error) {
	own := regexp.MustCompile(`(?: SETTINGS|,) ` + name + ` = '?(\d+)`).FindStringSubmatch(d.engineFull)
	if own != nil {
		return strconv.Atoi(own[1])
	}
	defaults := "merge_tree_settings"
	if d.replicated() {
		defaults = "replicated_merge_tree_settings"
	}
	n, err := d.site.number(ctx, "SELECT min(toInt64(value))"+d.site.system(defaults)+" WHERE name = "+quote(name))
	return int(n), err
}

// partsWritten sums the block numbers, which count through a table on each server,
// or through each partition if it is replicated.
func (d definition) partsWritten(ctx context.Context) (int64, error) {
	if d.site.cluster == "" && !d.replicated() {
		// With one sequence there is nothing to group, which halves the query's cost.
		return d.site.number(ctx, "SELECT max(max_block_number + 1)"+d.site.system("parts")+d.name.where("table"))
	}
	sequence := "table"
	if d.replicated() {
		sequence = "partition_id"
	}
	if d.site.cluster != "" {
		sequence += ", _shard_num"
	}
	return d.site.number(ctx, "SELECT sum(last + 1) FROM (SELECT max(max_block_number) AS last"+
		d.site.system("parts")+d.name.where("table")+" GROUP BY "+sequence+")")
}

func (s site) number(ctx context.Context, sql string) (int64, error) {
	rows, err := s.host.query(ctx, sql)
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0], 10, 64)
}

func computedBy(definitions []definition) string {
	var texts []string
	for _, d := range definitions {
		texts = append(texts, d.partitionKey, d.sortingKey)
		for _, element := range d.elements {
			if strings.HasPrefix(element, "INDEX ") || defaultClause.MatchString(element) {
				texts = append(texts, element)
			}
		}
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), "\n")
}

func constraintsOf(definitions []definition) (all []constraint) {
	for _, d := range definitions {
		for _, c := range d.constraints() {
			if !slices.Contains(all, c) {
				all = append(all, c)
			}
		}
	}
	return all
}
